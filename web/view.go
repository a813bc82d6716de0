package web

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/streambed/streambed"
)

// A form is how records are put into a response.
type form uint8

const (
	// asRecords is a JSON array of objects that describe records and notices.
	asRecords form = iota
	// asValues is a JSON array of the bodies.
	asValues
	// asText and asBinary are the bodies, one after another. They differ in SSE alone.
	asText
	asBinary
)

func formOf(contentType string) form {
	switch media := mediaType(contentType); {
	case contentType == "":
		return asRecords
	case media == jsonType:
		return asValues
	case strings.HasPrefix(media, "text/"):
		return asText
	}
	return asBinary
}

// A view is what one reader wants of one stream.
type view struct {
	stream streambed.StreamID
	name   streambed.Name
	topics []string
	form   form
	// idle is the stream's, as in [streambed.Expiry].
	idle     time.Duration
	provider Provider
}

func (v *view) request(start streambed.Start) streambed.ReadRequest {
	return streambed.ReadRequest{Stream: v.stream, Start: start, Topics: v.topics}
}

// A recordJSON is a record or a notice, as [asRecords] shows it.
type recordJSON struct {
	Offset   int64  `json:"offset"`
	Topic    string `json:"topic"`
	Kind     string `json:"kind"`
	Producer string `json:"producer"`
	Attempt  int64  `json:"attempt"`
	From     *int64 `json:"from,omitempty"`
	Time     string `json:"time"`

	// Data has one of these.
	Value  json.RawMessage `json:"value,omitempty"`
	Text   *string         `json:"text,omitempty"`
	Base64 []byte          `json:"base64,omitempty"`
	Error  string          `json:"error,omitempty"`
	// Encoding goes with Text and Base64.
	Encoding string `json:"encoding,omitempty"`
}

// render returns the body of a response that holds records, and whether it shows any of them.
func (v *view) render(records []streambed.Record) (_ []byte, shown bool, err error) {
	var out bytes.Buffer
	var decode Decoder
	encoder, inArray := json.NewEncoder(&out), v.form == asRecords || v.form == asValues
	if inArray {
		out.WriteByte('[')
	}
	for _, r := range records {
		if r.Kind != streambed.Data && v.form != asRecords {
			continue
		}
		var undecoded error
		if v.isEncoded(&r) {
			if decode == nil {
				if decode, err = v.provider.Decoder(v.name); err != nil {
					return nil, false, err
				}
			}
			plain, err := decode(r.Entry)
			r.Metadata, r.Body, undecoded = plain.Metadata, plain.Body, err
		}
		if inArray && shown {
			out.WriteByte(',')
		}
		switch shown = true; {
		case !inArray && undecoded != nil:
			// Not the cause, which may quote the body.
			return nil, false, fmt.Errorf("the record at offset %d of %s does not decode", r.Offset, v.name)
		case !inArray:
			out.Write(r.Body)
		case v.form == asValues && undecoded == nil && utf8.Valid(r.Body) && json.Compact(&out, r.Body) == nil:
		default:
			// Among values, this stands in for one that some other writer did not make JSON.
			_ = encoder.Encode(describeRecord(&r, undecoded == nil)) // Its value has been checked.
			out.Truncate(out.Len() - 1)
		}
	}
	if inArray {
		out.WriteByte(']')
	}
	return out.Bytes(), shown, nil
}

// isEncoded reports whether a record can have been through a codec. One that was posted has not.
func (v *view) isEncoded(r *streambed.Record) bool {
	posted := v.name.Owner == streambed.OwnerNone && (r.Metadata == jsonMetadata || r.Metadata == bytesMetadata)
	return v.provider != nil && r.Kind == streambed.Data && r.Metadata != "" && !posted
}

func describeRecord(r *streambed.Record, decoded bool) *recordJSON {
	j := &recordJSON{
		Offset: r.Offset, Topic: r.Topic, Kind: r.Kind.String(), Producer: r.Producer, Attempt: r.Attempt,
		Time: r.Time.UTC().Format("2006-01-02T15:04:05.000Z"),
	}
	encoding, isText := encodingOf(r.Metadata), utf8.Valid(r.Body)
	switch {
	case r.Kind.IsNotice():
		j.From = &r.From
	case r.Kind != streambed.Data:
	case !decoded:
		j.Error = "the data converter cannot decode this record"
	case encoding == "binary/null":
		j.Value = json.RawMessage("null")
	case (encoding == "" || strings.HasPrefix(encoding, "json/")) && isText && json.Valid(r.Body):
		j.Value = r.Body
	case isText:
		j.Text, j.Encoding = new(string(r.Body)), encoding
	default:
		j.Base64, j.Encoding = r.Body, encoding
	}
	return j
}

func encodingOf(metadata streambed.Metadata) string {
	for key, value := range metadata.All() {
		if key == "encoding" {
			return value
		}
	}
	return ""
}
