// Package recordjson writes a record as JSON, in the one shape that HTTP and the command line show.
package recordjson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/memo"
	"github.com/streambed/streambed/internal/subagent"
)

// An Encoder writes the records of one stream. It does so by hand, since a stream can have millions.
type Encoder struct {
	Stream streambed.StreamID

	time            memo.Last[time.Time, []byte]
	topic, producer memo.Last[string, []byte]
	encoding        memo.Last[streambed.Metadata, Encoding]
	scratch         bytes.Buffer
}

// Append appends a record or a notice, as an object on one line.
func (e *Encoder) Append(line []byte, r *streambed.Record) []byte {
	if line = e.appendLabels(line, r); r.Kind != streambed.Data {
		return append(line, '}')
	}
	if value, isJSON := e.Value(r); isJSON {
		return append(append(append(line, `,"value":`...), value...), '}')
	}
	if name := e.Encoding(r).Name; name != "" {
		line = append(append(line, `,"encoding":`...), Quote(name)...)
	}
	if utf8.Valid(r.Body) {
		return append(append(append(line, `,"text":`...), Quote(string(r.Body))...), '}')
	}
	return append(base64.StdEncoding.AppendEncode(append(line, `,"base64":"`...), r.Body), `"}`...)
}

func (e *Encoder) appendLabels(line []byte, r *streambed.Record) []byte {
	line = strconv.AppendInt(append(line, `{"offset":`...), r.Offset, 10)
	line = append(append(line, `,"topic":`...), e.topic.Get(r.Topic, Quote)...)
	line = append(append(line, `,"kind":"`...), r.Kind.String()...)
	line = append(append(line, `","producer":`...), e.producer.Get(r.Producer, producerFields)...)
	line = strconv.AppendInt(append(line, `,"attempt":`...), r.Attempt, 10)
	switch {
	case r.Kind == streambed.Reused:
		line = append(append(line, `,"outcome":`...), Quote(string(r.Outcome()))...)
		line = strconv.AppendBool(append(line, `,"lost":`...), r.IsLoss())
	case r.Kind == streambed.Aborted:
		line = append(append(line, `,"outcome":`...), Quote(string(r.Outcome()))...)
	case r.Kind.IsNotice():
		line = strconv.AppendInt(append(line, `,"from":`...), r.From, 10)
	default:
		line = strconv.AppendInt(append(line, `,"sequence":`...), r.Sequence, 10)
	}
	if r.Kind != streambed.Gap {
		line = append(append(append(line, `,"time":"`...), e.Time(r)...), '"')
	}
	return append(append(append(line, `,"cursor":"`...), r.Cursor(e.Stream).String()...), '"')
}

// producerFields returns the value of the field "producer" and, for a sub-agent's, the field "workflow" after it.
func producerFields(producer string) []byte {
	if _, workflowID := subagent.Split(producer); workflowID != "" {
		return slices.Concat(Quote(producer), []byte(`,"workflow":`), Quote(workflowID))
	}
	return Quote(producer)
}

// Time returns a record's time as text, in UTC.
func (e *Encoder) Time(r *streambed.Record) []byte {
	return e.time.Get(r.Time, func(t time.Time) []byte { return t.UTC().AppendFormat(nil, "2006-01-02T15:04:05.000Z") })
}

// Encoding returns that of a record's body.
func (e *Encoder) Encoding(r *streambed.Record) Encoding {
	return e.encoding.Get(r.Metadata, encodingOf)
}

// Value returns a record's body as JSON on one line, if it is JSON. The next call may overwrite it.
func (e *Encoder) Value(r *streambed.Record) (_ []byte, isJSON bool) {
	encoding := e.Encoding(r)
	if encoding.Null {
		return []byte("null"), true
	}
	if !encoding.JSON {
		return nil, false
	}
	return Compact(&e.scratch, r.Body)
}

// Quote returns text as a JSON string.
func Quote(text string) []byte {
	quoted, _ := json.Marshal(text) // A string cannot fail.
	return quoted
}
