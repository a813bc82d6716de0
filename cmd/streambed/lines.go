package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/savedtext"
)

// An input is a file, or standard input.
type input struct {
	name string
	file *os.File
}

func openInput(path string) (input, error) {
	if path == "-" {
		return input{"standard input", os.Stdin}, nil
	}
	file, err := os.Open(path)
	return input{shellWord(path), file}, err
}

func (in input) close() {
	if in.file != os.Stdin {
		_ = in.file.Close() // It was only read.
	}
}

// A place is a line of an input, or one of the values that end on it.
type place struct {
	name string
	line int64
	// earlier counts the line's values before this one.
	earlier int64
}

func (p place) String() string {
	if p.earlier > 0 {
		return fmt.Sprintf("value %d on line %d of %s", p.earlier+1, p.line, p.name)
	}
	return fmt.Sprintf("line %d of %s", p.line, p.name)
}

const byteOrderMark = "\ufeff"

// A lineFormat says how an input becomes the bodies of records.
type lineFormat struct {
	text, keepBlank, keepArrays bool
	// raw makes each body a line, with an end, for a stream that HTTP serves as bytes. Otherwise bodies are JSON.
	raw bool
}

// read calls each with the body of every record in turn, valid during the call.
func (f lineFormat) read(name string, r io.Reader, each func(at place, body []byte) error) error {
	checked := func(at place, body []byte) error {
		if f.raw {
			body = slices.Concat(body, []byte("\n"))
		}
		if len(body) > streambed.MaxRecordBytes {
			return tooLong(at)
		}
		return each(at, body)
	}
	if f.text {
		return f.readLines(name, r, checked)
	}
	return readValues(name, r, !f.keepArrays && !f.raw, checked)
}

func (f lineFormat) readLines(name string, r io.Reader, each func(at place, body []byte) error) error {
	text := &failingReader{Reader: savedtext.NewReader(r)}
	scanner, ends := bufio.NewScanner(text), lineEnds{}
	scanner.Buffer(make([]byte, 64<<10), streambed.MaxRecordBytes+2)
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		// What comes before a failed read is not a last line, but part of one.
		return ends.split(data, atEOF && text.err == nil)
	})
	var quoted bytes.Buffer
	quoter := json.NewEncoder(&quoted)
	quoter.SetEscapeHTML(false)
	at := place{name: name, line: 1}
	for ; scanner.Scan(); at.line++ {
		// Files that were joined have a byte order mark where each began.
		body := bytes.TrimPrefix(scanner.Bytes(), []byte(byteOrderMark))
		switch {
		case bytes.IndexByte(body, 0) >= 0:
			return notText(at, errZeroByte)
		case len(bytes.TrimSpace(body)) == 0 && !f.keepBlank:
			continue
		case !f.raw:
			quoted.Reset()
			_ = quoter.Encode(string(body)) // A string cannot fail.
			body = bytes.TrimSpace(quoted.Bytes())
		}
		if err := each(at, body); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return tooLong(at)
	}
	return notText(at, scanner.Err())
}

var errZeroByte = errors.New("a zero byte")

// notText explains an error of a file's encoding, and returns any other as it is.
func notText(at place, err error) error {
	const advice = "save the file as UTF-8, or as UTF-16 with a byte order mark"
	switch {
	case errors.Is(err, errZeroByte):
		return fmt.Errorf("%s has a zero byte, so it is not text; %s", at, advice)
	case errors.Is(err, savedtext.ErrNotUTF8):
		return fmt.Errorf("%s is not UTF-8; %s", at, advice)
	case errors.Is(err, savedtext.ErrNotUTF16):
		return fmt.Errorf("%s has half a character of UTF-16; the file is damaged or cut short", at)
	}
	return err
}

func tooLong(at place) error {
	return fmt.Errorf("%s is over the limit of %s for a record", at, size(streambed.MaxRecordBytes))
}

// A failingReader remembers an error other than the end.
type failingReader struct {
	io.Reader
	err error
}

func (r *failingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

// lineEnds splits at LF, CRLF or CR, without waiting to see what follows a CR.
type lineEnds struct {
	afterCR bool
	// searched is how much of the next line is known to have no end, so that a long one is searched once.
	searched int
}

func (e *lineEnds) split(data []byte, atEOF bool) (advance int, line []byte, _ error) {
	start := 0
	if e.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	for i := max(start, e.searched); i < len(data); i++ {
		if b := data[i]; b == '\n' || b == '\r' {
			*e = lineEnds{afterCR: b == '\r'}
			return i + 1, data[start:i], nil
		}
	}
	if e.searched = len(data); atEOF && len(data) > start {
		*e = lineEnds{}
		return len(data), data[start:], nil
	}
	return 0, nil, nil
}
