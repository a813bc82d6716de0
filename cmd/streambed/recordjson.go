package main

import (
	"encoding/base64"
	"strconv"
	"unicode/utf8"

	"github.com/streambed/streambed"
)

// appendJSON is the form of --json. It has the fields of a record over HTTP, and the cursor and the sequence.
func (p *printer) appendJSON(line []byte, r *streambed.Record) []byte {
	line = strconv.AppendInt(append(line, `{"offset":`...), r.Offset, 10)
	line = append(append(line, `,"kind":"`...), r.Kind.String()...)
	line = append(append(append(line, `","cursor":"`...), r.Cursor(p.stream).String()...), '"')
	if r.Kind.IsNotice() {
		line = strconv.AppendInt(append(line, `,"from":`...), r.From, 10)
	} else {
		line = append(append(line, `,"topic":`...), p.topic.get(r.Topic, quote)...)
		line = strconv.AppendInt(append(line, `,"sequence":`...), r.Sequence, 10)
	}
	if r.Kind != streambed.Gap {
		line = append(append(line, `,"producer":`...), p.producer.get(r.Producer, quote)...)
		line = strconv.AppendInt(append(line, `,"attempt":`...), r.Attempt, 10)
		line = append(p.appendTime(append(line, `,"time":"`...), r.Time), '"')
	}
	if r.Kind == streambed.Data {
		line = p.appendBody(line, r)
	}
	return append(line, '}')
}

func (p *printer) appendBody(line []byte, r *streambed.Record) []byte {
	encoding := p.encoding.get(r.Metadata, encodingOf)
	if value, isJSON := encoding.value(r.Body, &p.scratch); isJSON {
		return appendPrintable(append(line, `,"value":`...), value)
	}
	if encoding.name != "" {
		line = append(append(line, `,"encoding":`...), quote(encoding.name)...)
	}
	if utf8.Valid(r.Body) {
		return append(append(line, `,"text":`...), quote(string(r.Body))...)
	}
	return append(base64.StdEncoding.AppendEncode(append(line, `,"base64":"`...), r.Body), '"')
}
