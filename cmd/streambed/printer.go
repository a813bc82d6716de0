package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/streambed/streambed"
)

// A printer prints the records of one stream. It builds lines by hand, since a stream can have millions.
type printer struct {
	*console
	stream streambed.StreamID
	// values and text print only values. Text is exact unless it goes to a terminal.
	values, text, terminal bool

	// These spare working out for each record what it shares with the one before.
	time     memo[time.Time, []byte]
	topic    memo[string, []byte]
	producer memo[string, []byte]
	encoding memo[streambed.Metadata, encoding]
	scratch  bytes.Buffer
}

// A memo remembers the last result of a function.
type memo[K comparable, V any] struct {
	key   K
	value V
	known bool
}

func (m *memo[K, V]) get(key K, f func(K) V) V {
	if !m.known || key != m.key {
		*m = memo[K, V]{key, f(key), true}
	}
	return m.value
}

func (p *printer) print(r *streambed.Record) (err error) {
	line := p.out.AvailableBuffer()
	switch {
	case p.json:
		line = p.appendJSON(line, r)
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
	return err
}

func (p *printer) appendTime(line []byte, t time.Time) []byte {
	return append(line, p.time.get(t, func(t time.Time) []byte { return t.UTC().AppendFormat(nil, "2006-01-02T15:04:05.000Z") })...)
}

// appendRow is the form for people.
func (p *printer) appendRow(line []byte, r *streambed.Record) []byte {
	if r.Kind.IsNotice() {
		return appendPrintable(append(line, "-- "...), []byte(describeNotice(r)))
	}
	line = p.appendTime(append(strconv.AppendInt(line, r.Offset, 10), "  "...), r.Time)
	line = append(line, p.topic.get(r.Topic, func(topic string) []byte { return []byte("  " + shellWord(topic) + "  ") })...)
	switch encoding := p.encoding.get(r.Metadata, encodingOf); {
	case r.Kind == streambed.Finish:
		return append(line, "<finished>"...)
	case encoding.null:
		return append(line, "null"...)
	case !encoding.shows(r.Body):
		return appendPrintable(line, []byte("<"+encoding.describe(r.Body)+">"))
	}
	return appendPrintable(line, r.Body)
}

// appendBare is the form of --values and --text.
func (p *printer) appendBare(line []byte, r *streambed.Record) ([]byte, error) {
	encoding := p.encoding.get(r.Metadata, encodingOf)
	if p.text && encoding.json {
		if text, isString := unquote(r.Body); isString {
			return p.appendText(line, text), nil
		}
	}
	switch value, isJSON := encoding.value(r.Body, &p.scratch); {
	case isJSON:
		return appendPrintable(line, value), nil
	case !encoding.shows(r.Body):
		return nil, fmt.Errorf("the record at offset %d is %s, which is not JSON or text; --json prints its bytes", r.Offset, encoding.describe(r.Body))
	case p.text:
		// A line that was appended as bytes has its own end.
		return p.appendText(line, bytes.TrimSuffix(r.Body, []byte("\n"))), nil
	}
	return append(line, quote(string(r.Body))...), nil
}

func (p *printer) appendText(line, text []byte) []byte {
	if p.terminal {
		return appendPrintable(line, text)
	}
	return append(line, text...)
}

// quote returns a printable JSON string.
func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // A string cannot fail.
	return appendPrintable(nil, quoted)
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

func describeNotice(r *streambed.Record) string {
	switch {
	case r.Kind == streambed.Gap:
		return "Skipped " + offsets(r.From, r.Offset) + ", which were truncated."
	case r.Producer == "":
		return fmt.Sprintf("A retry or a reset replaces the workflow's own records from offset %d on.", r.From)
	}
	return fmt.Sprintf("Attempt %d of producer %s replaces its records from offset %d on.", r.Attempt, shellWord(r.Producer), r.From)
}
