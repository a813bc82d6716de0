package web

import (
	"errors"
	"time"
	"unicode/utf8"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/recordjson"
)

// decodeTime is how long a console's page goes on asking a codec that has failed.
const decodeTime = time.Second

// shownJSON is a record as the console gets it. Unlike a reader, the console gets JSON as text, which a browser cannot round or reorder.
type shownJSON struct {
	Offset   int64             `json:"offset"`
	Kind     string            `json:"kind"`
	Topic    string            `json:"topic,omitempty"`
	Producer string            `json:"producer"`
	Workflow string            `json:"workflow,omitempty"`
	Attempt  int64             `json:"attempt"`
	Time     time.Time         `json:"time,omitzero"`
	Cursor   streambed.Cursor  `json:"cursor"`
	From     int64             `json:"from"`
	Outcome  streambed.Outcome `json:"outcome,omitempty"`

	// Data has one of JSON, Text and Base64, unless it is empty.
	JSON     string `json:"json,omitempty"`
	Text     string `json:"text,omitempty"`
	Base64   []byte `json:"base64,omitempty"`
	Encoding string `json:"encoding,omitempty"`

	Superseded bool `json:"superseded,omitempty"`
	// Undecoded says that the codec failed, so the body is as stored.
	Undecoded bool `json:"undecoded,omitempty"`

	isNotice bool
}

// show decodes records. It goes on past one that the codec fails on, so that an operator can reach those after it.
func (v *view) show(records []streambed.Record) []shownJSON {
	shown := make([]shownJSON, 0, len(records))
	encoder, began := new(recordjson.Encoder), time.Now()
	for asking := true; len(shown) < len(records); {
		rest := records[len(shown):]
		if asking {
			page, err := v.decoded(streambed.Page{Records: rest})
			if err == nil {
				for i := range page.Records {
					shown = append(shown, v.showRecord(encoder, &page.Records[i]))
				}
				continue
			}
			if !errors.Is(err, errCannotDecode) {
				v.decodeFailures.Do(func() {
					v.options.Logger.Error("streambed: the console has no codec for a stream", "stream", v.name.String(), "error", err)
				})
			}
			asking = errors.Is(err, errCannotDecode) && time.Since(began) < decodeTime
		}
		stored := v.showRecord(encoder, &rest[0])
		stored.Undecoded = v.isEncoded(&rest[0]) && stored.JSON == ""
		shown = append(shown, stored)
	}
	return shown
}

func (v *view) showRecord(encoder *recordjson.Encoder, r *streambed.Record) shownJSON {
	shown := shownJSON{
		Offset: r.Offset, Kind: r.Kind.String(), Topic: r.Topic, Producer: r.Producer, Workflow: r.Workflow(), Attempt: r.Attempt,
		Time: r.Time.UTC(), Cursor: r.Cursor(v.stream), From: r.From, Outcome: r.Outcome(), isNotice: r.Kind.IsNotice(),
	}
	if r.Kind != streambed.Data {
		return shown
	}
	shown.Encoding = encoder.Encoding(r).Name
	if value, isJSON := encoder.Value(r); isJSON {
		shown.JSON = string(value)
	} else if utf8.Valid(r.Body) {
		shown.Text = string(r.Body)
	} else {
		shown.Base64 = r.Body
	}
	return shown
}
