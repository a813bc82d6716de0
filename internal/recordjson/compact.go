package recordjson

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"
)

// maxPlainDepth is how deep a value may nest and still be checked here, and not by encoding/json.
const maxPlainDepth = 64

// Compact returns a body as JSON with no white space, if it is JSON and UTF-8. The result is the body itself, or is in scratch.
func Compact(scratch *bytes.Buffer, body []byte) (_ []byte, isJSON bool) {
	if IsPlain(body) {
		return body, true
	}
	scratch.Reset()
	isJSON = utf8.Valid(body) && json.Compact(scratch, body) == nil
	return scratch.Bytes(), isJSON
}

// IsPlain reports whether a body is JSON as encoders write it: UTF-8, with no white space and not deeply nested.
// It takes a fraction of the time of [json.Valid], which would otherwise be most of the cost of printing or serving a record.
func IsPlain(body []byte) bool { return skipValue(body, 0, 0) == len(body) && utf8.Valid(body) }

// bad is what the skip functions return in place of the index after what they were to skip.
const bad = -1

// at returns 0 outside b, which no JSON has.
func at(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

func skipValue(b []byte, i, depth int) int {
	switch at(b, i) {
	case '"':
		return skipString(b, i)
	case '{':
		return skipItems(b, i+1, depth+1, '}')
	case '[':
		return skipItems(b, i+1, depth+1, ']')
	case 't':
		return skipWord(b, i, "true")
	case 'f':
		return skipWord(b, i, "false")
	case 'n':
		return skipWord(b, i, "null")
	}
	return skipNumber(b, i)
}

// skipItems skips the rest of an object or an array.
func skipItems(b []byte, i, depth int, end byte) int {
	if depth > maxPlainDepth {
		return bad
	}
	if at(b, i) == end {
		return i + 1
	}
	for {
		if end == '}' {
			i = skipString(b, i)
			if at(b, i) != ':' {
				return bad
			}
			i++
		}
		i = skipValue(b, i, depth)
		switch at(b, i) {
		case ',':
			i++
		case end:
			return i + 1
		default:
			return bad
		}
	}
}

func skipString(b []byte, i int) int {
	if at(b, i) != '"' {
		return bad
	}
	for i++; i < len(b); i++ {
		switch c := b[i]; {
		case c > '"' && c != '\\':
		case c == '"':
			return i + 1
		case c < ' ':
			return bad
		case c == '\\':
			i = lastOfEscape(b, i+1)
			if i == bad {
				return bad
			}
		}
	}
	return bad
}

// lastOfEscape is given the index after a backslash.
func lastOfEscape(b []byte, i int) int {
	if strings.IndexByte(`"\/bfnrt`, at(b, i)) >= 0 {
		return i
	}
	if at(b, i) != 'u' {
		return bad
	}
	for range 4 {
		i++
		if strings.IndexByte("0123456789abcdefABCDEF", at(b, i)) < 0 {
			return bad
		}
	}
	return i
}

func skipWord(b []byte, i int, word string) int {
	if !bytes.HasPrefix(b[i:], []byte(word)) {
		return bad
	}
	return i + len(word)
}

func skipNumber(b []byte, i int) int {
	if at(b, i) == '-' {
		i++
	}
	if at(b, i) == '0' {
		i++
	} else {
		i = skipDigits(b, i)
	}
	if at(b, i) == '.' {
		i = skipDigits(b, i+1)
	}
	if c := at(b, i); c != 'e' && c != 'E' {
		return i
	}
	i++
	if c := at(b, i); c == '+' || c == '-' {
		i++
	}
	return skipDigits(b, i)
}

// skipDigits skips one or more.
func skipDigits(b []byte, start int) int {
	i := start
	for '0' <= at(b, i) && at(b, i) <= '9' {
		i++
	}
	if i == start {
		return bad
	}
	return i
}
