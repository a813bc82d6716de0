package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/savedtext"
)

// maxValueBytes bounds what is read for one record. The record's own limit applies after white space is removed.
const maxValueBytes = 2 * streambed.MaxRecordBytes

// A valueReader reads a sequence of JSON values, however they are laid out.
type valueReader struct {
	text    *jsonText
	decoder *json.Decoder
	each    func(at place, body []byte) error
	// last is where the last record ended.
	last    place
	value   json.RawMessage
	compact bytes.Buffer
}

// readValues calls each for every value. With split, an array stands for its elements, as it does over HTTP.
func readValues(name string, r io.Reader, split bool, each func(at place, body []byte) error) error {
	text := &jsonText{in: bufio.NewReaderSize(savedtext.NewReader(r), 64<<10), line: 1, fresh: true}
	v := &valueReader{text: text, decoder: json.NewDecoder(text), each: each, last: place{name: name}}
	for {
		if err := v.readObjectLines(); err != nil {
			return err
		}
		// More passes over white space, and leaves any error for the next call.
		v.decoder.More()
		var err error
		if split && v.peek() == '[' {
			err = v.readElements()
		} else {
			err = v.readValue(false)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// readObjectLines takes the lines that are each one object, as nearly all are, at a fraction of the decoder's cost.
func (v *valueReader) readObjectLines() error {
	// The decoder may hold the end of its last line, but no more.
	if !v.text.fresh || v.text.given-v.decoder.InputOffset() > 1 {
		return nil
	}
	for {
		at := place{name: v.last.name, line: v.text.line}
		body := v.text.takeObjectLine()
		if body == nil {
			return nil
		}
		v.last = at
		if err := v.each(at, body); err != nil {
			return err
		}
	}
}

// readElements takes an array an element at a time, so that it may be of any size.
func (v *valueReader) readElements() error {
	start := v.place()
	_, _ = v.decoder.Token() // It is the bracket that was seen.
	for v.decoder.More() {
		if err := v.readValue(true); err != nil {
			return err
		}
	}
	if _, err := v.decoder.Token(); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s starts an array that does not end", start)
	} else if err != nil {
		return v.explain(v.place(), err)
	}
	return nil
}

func (v *valueReader) readValue(inArray bool) error {
	start := v.place()
	v.text.limit = v.decoder.InputOffset() + maxValueBytes
	if err := v.decoder.Decode(&v.value); errors.Is(err, io.EOF) && !inArray {
		return io.EOF
	} else if err != nil {
		if inArray {
			// The decoder has now passed the comma, and the element is on that line or the next.
			v.decoder.More()
			start = v.place()
		}
		return v.explain(start, err)
	}
	v.text.limit = v.decoder.InputOffset() + maxValueBytes
	body := []byte(v.value)
	// The decoder has read the byte after any value but an object or an array, if there is one.
	switch next := v.peek(); {
	case body[0] == '{' || body[0] == '[':
	case inArray && next == 0:
		// A number may have lost its last digits.
		return v.explain(start, io.ErrUnexpectedEOF)
	case !inArray && next > ' ':
		// The decoder would take 2027-01-04 or 007 for several numbers.
		return v.explain(start, fmt.Errorf("%.40s is followed by more, with no space between", body))
	}
	if len(body) > streambed.MaxRecordBytes || bytes.IndexByte(body, '\n') >= 0 {
		v.compact.Reset()
		_ = json.Compact(&v.compact, body) // It has been decoded.
		body = v.compact.Bytes()
	}
	if len(body) > streambed.MaxRecordBytes {
		return tooLong(start)
	}
	end := v.place()
	if end.line == v.last.line {
		end.earlier = v.last.earlier + 1
	}
	v.last = end
	return v.each(end, body)
}

// peek returns the decoder's next byte, or 0 if it has not read one. It never waits.
func (v *valueReader) peek() byte {
	var next [1]byte
	_, _ = v.decoder.Buffered().Read(next[:])
	return next[0]
}

func (v *valueReader) place() place {
	return place{name: v.last.name, line: v.text.lineAt(v.decoder.InputOffset())}
}

func (v *valueReader) explain(at place, err error) error {
	// Here the end of the input is a fault, and must not pass for the end of the values.
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	switch reached := (place{name: at.name, line: v.text.line}); {
	case errors.Is(err, errValueTooLong):
		return tooLong(at)
	case errors.Is(err, errZeroByte), errors.Is(err, savedtext.ErrNotUTF8), errors.Is(err, savedtext.ErrNotUTF16):
		return notText(reached, err)
	case errors.Is(err, v.text.err):
		return err
	}
	return fmt.Errorf("the value at %s is not JSON: %w; pass --text to take lines as text", at, err)
}

var errValueTooLong = errors.New("the value is too long")

// A jsonText gives a decoder the lines of a text, and knows which line each byte is on. It leaves out
// indentation and blank lines, which JSON cannot have inside a string, and which the decoder would keep in memory.
type jsonText struct {
	in *bufio.Reader
	// line is the number of the line being read, and fresh says that none of it has been given.
	line           int64
	fresh, afterCR bool
	// given counts the bytes given, and limit, if set, is where to stop giving.
	given, limit int64
	// starts are those of the lines that the decoder has not yet passed.
	starts []lineStart
	err    error
}

type lineStart struct{ offset, line int64 }

// lineAt must be called with offsets that do not fall.
func (t *jsonText) lineAt(offset int64) int64 {
	for len(t.starts) > 1 && t.starts[1].offset <= offset {
		t.starts = t.starts[1:]
	}
	if len(t.starts) == 0 {
		return t.line
	}
	return t.starts[0].line
}

// takeObjectLine consumes the next line if all of it is buffered and it is one object. The result is valid until the next read.
func (t *jsonText) takeObjectLine() []byte {
	text, _ := t.in.Peek(t.in.Buffered())
	start := 0
	if t.afterCR && bytes.HasPrefix(text, []byte("\n")) {
		start = 1
	}
	line, _, ended := bytes.Cut(text[start:], []byte("\n"))
	body := bytes.TrimSuffix(line, []byte("\r"))
	if !ended || len(body) == 0 || body[0] != '{' || body[len(body)-1] != '}' {
		return nil
	}
	if bytes.IndexByte(body, '\r') >= 0 || !jsontext.Value(body).IsValid(jsontext.AllowDuplicateNames(true)) {
		return nil
	}
	_, _ = t.in.Discard(start + len(line) + 1) // It is buffered.
	t.line, t.afterCR = t.line+1, false
	return body
}

// Read gives a line at most. It waits only while it has nothing to give, so that a pipe's values are written as they come.
func (t *jsonText) Read(p []byte) (n int, _ error) {
	if t.given > max(t.limit, maxValueBytes) {
		t.err = errValueTooLong
	}
	for t.err == nil && n < len(p) && (n == 0 || (!t.fresh && t.in.Buffered() > 0)) {
		if _, t.err = t.in.Peek(1); t.err == nil {
			n += t.step(p[n:])
		}
	}
	if n > 0 {
		return n, nil
	}
	return 0, t.err
}

// step consumes a line's end, a piece of its indentation, or what is buffered of the rest. It returns how much it put in p.
func (t *jsonText) step(p []byte) (n int) {
	text, _ := t.in.Peek(t.in.Buffered())
	first, used := text[0], 1
	switch {
	case first == 0:
		t.err = errZeroByte
	case first == '\n' && t.afterCR:
	case first == '\n' || first == '\r':
		if !t.fresh {
			n = copy(p, "\n")
		}
		t.line, t.fresh = t.line+1, true
	case t.fresh && (first == ' ' || first == '\t'):
	case t.fresh && first == byteOrderMark[0] && t.atMark():
		used = len(byteOrderMark)
	default:
		if t.fresh {
			t.starts, t.fresh = append(t.starts, lineStart{t.given, t.line}), false
		}
		// Looking for a mark may have moved the buffer.
		text, _ = t.in.Peek(min(len(p), t.in.Buffered()))
		if end := bytes.IndexAny(text, "\n\r\x00"); end >= 0 {
			text = text[:end]
		}
		n = copy(p, text)
		used = n
	}
	_, _ = t.in.Discard(used) // It is buffered.
	t.afterCR, t.given = first == '\r', t.given+int64(n)
	return n
}

// atMark finds the byte order mark that each of some joined files began with.
func (t *jsonText) atMark() bool {
	text, _ := t.in.Peek(len(byteOrderMark)) // The text is UTF-8, so the rest of the character has come.
	return string(text) == byteOrderMark
}
