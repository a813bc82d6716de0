package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"unicode/utf8"

	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/memo"
	"github.com/streambed/streambed/internal/recordjson"
)

// A printer prints the records of one stream. It builds lines by hand, since a stream can have millions.
type printer struct {
	*console
	encoder recordjson.Encoder
	// values and text print only values. Text is exact unless it goes to a terminal.
	values, text, terminal bool
	codec                  tailCodec
	// hinted says that the user has been told how to see an encoded value.
	hinted bool

	topic   memo.Last[string, string]
	scratch []byte
}

func (p *printer) print(r *streambed.Record) (err error) {
	line := p.out.AvailableBuffer()
	switch {
	case p.json:
		p.scratch = p.encoder.Append(p.scratch[:0], r)
		line = appendPrintable(line, p.scratch)
	case !p.values && !p.text:
		line = p.appendRow(line, r)
	case r.Kind.IsNotice():
		p.notef("%s", describeNotice(r))
		return nil
	case r.Kind == streambed.Finish:
		return nil
	default:
		if line, err = p.appendBare(line, r); err != nil {
			return err
		}
	}
	_, err = p.out.Write(append(line, '\n'))
	if !p.hinted && !p.json && r.Kind == streambed.Data && needsCodec(p.encoder.Encoding(r)) {
		p.hinted = true
		p.notef("The record at offset %d has been through a codec; %s.", r.Offset, p.codec.hint())
	}
	return err
}

// needsCodec reports whether an encoding is none of those that Temporal's default converter makes.
func needsCodec(encoding recordjson.Encoding) bool {
	return !encoding.Text && !encoding.Null && encoding.Name != converter.MetadataEncodingProto
}

// appendRow is the form for people.
func (p *printer) appendRow(line []byte, r *streambed.Record) []byte {
	if r.Kind.IsNotice() {
		return appendPrintable(append(line, "-- "...), []byte(describeNotice(r)))
	}
	line = append(append(strconv.AppendInt(line, r.Offset, 10), "  "...), p.encoder.Time(r)...)
	line = append(line, p.topic.Get(r.Topic, func(topic string) string { return "  " + shellWord(topic) + "  " })...)
	switch encoding := p.encoder.Encoding(r); {
	case r.Kind == streambed.Finish:
		return append(line, "<finished>"...)
	case encoding.Null:
		return append(line, "null"...)
	case !shows(encoding, r.Body):
		return appendPrintable(line, []byte("<"+describeBody(encoding, r.Body)+">"))
	}
	return appendPrintable(line, r.Body)
}

// appendBare is the form of --values and --text.
func (p *printer) appendBare(line []byte, r *streambed.Record) ([]byte, error) {
	encoding := p.encoder.Encoding(r)
	if p.text && encoding.JSON {
		if text, isString := unquote(r.Body); isString {
			if bytes.ContainsRune(text, utf8.RuneError) && hasLoneSurrogate(r.Body) {
				return nil, fmt.Errorf("the string at offset %d has half of a surrogate pair, which is not text; --values prints it as JSON", r.Offset)
			}
			return p.appendText(line, text), nil
		}
	}
	switch value, isJSON := p.encoder.Value(r); {
	case isJSON:
		return appendPrintable(line, value), nil
	case needsCodec(encoding):
		return nil, fmt.Errorf("the record at offset %d is %s; %s; --json prints its bytes", r.Offset, describeBody(encoding, r.Body), p.codec.hint())
	case !shows(encoding, r.Body):
		return nil, fmt.Errorf("the record at offset %d is %s, which is not JSON or text; --json prints its bytes", r.Offset, describeBody(encoding, r.Body))
	case p.text:
		// A line that was appended as bytes has its own end.
		return p.appendText(line, bytes.TrimSuffix(r.Body, []byte("\n"))), nil
	}
	return appendPrintable(line, recordjson.Quote(string(r.Body))), nil
}

func (p *printer) appendText(line, text []byte) []byte {
	if p.terminal {
		return appendPrintable(line, text)
	}
	return append(line, text...)
}

// shows reports whether body can be shown as text.
func shows(encoding recordjson.Encoding, body []byte) bool { return encoding.Text && utf8.Valid(body) }

func describeBody(encoding recordjson.Encoding, body []byte) string {
	return count(int64(len(body)), "byte") + " of " + cmp.Or(encoding.Name, "binary data")
}

// unquote returns the text of a JSON string.
func unquote(body []byte) (_ []byte, isString bool) {
	if body = bytes.TrimSpace(body); len(body) < 2 || body[0] != '"' {
		return nil, false
	}
	// Most have no escape, and need no parser.
	if inner := body[1 : len(body)-1]; body[len(body)-1] == '"' && !bytes.ContainsAny(inner, `"\`) {
		return inner, utf8.Valid(inner)
	}
	var text string
	err := json.Unmarshal(body, &text)
	return []byte(text), err == nil && utf8.Valid(body)
}

// escapes matches the start of each escape in a JSON string. It takes a surrogate pair as one, and its group is a lone half.
var escapes = regexp.MustCompile(`(?i)\\(?:ud[89ab]..\\ud[c-f]|(ud[89a-f])|.)`)

// hasLoneSurrogate reports whether a JSON string has an escape that decoding would replace with U+FFFD.
func hasLoneSurrogate(body []byte) bool {
	for match := escapes.FindSubmatchIndex(body); match != nil; match = escapes.FindSubmatchIndex(body) {
		if match[2] >= 0 {
			return true
		}
		body = body[match[1]:]
	}
	return false
}

func describeNotice(r *streambed.Record) string {
	switch {
	case r.IsLoss():
		return "Some earlier records were lost, with their store or by a restore."
	case r.Kind == streambed.Gap:
		return "Skipped " + offsets(r.From, r.Offset) + ", which were truncated."
	case r.Kind == streambed.Aborted:
		return fmt.Sprintf("Producer %s did not succeed (%s) and writes no more.", shellWord(r.Producer), r.Outcome())
	case r.Producer == "":
		return fmt.Sprintf("A retry or a reset replaces the workflow's own records from offset %d on.", r.From)
	}
	return fmt.Sprintf("Attempt %d of producer %s replaces its records from offset %d on.", r.Attempt, shellWord(r.Producer), r.From)
}
