package main

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// controlsDisplay reports whether r could make a terminal do more than show it.
func controlsDisplay(r rune) bool {
	return unicode.IsControl(r) || (r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp))
}

// appendPrintable appends text, escaping what controls a display. The escapes
// are JSON's, so JSON that is on one line keeps its value.
func appendPrintable(dst, text []byte) []byte {
	start := 0
	for i := 0; i < len(text); {
		if b := text[i]; b >= ' ' && b <= '~' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if controlsDisplay(r) || r == utf8.RuneError {
			dst, start = append(dst, text[start:i]...), i+size
			if short := strings.IndexRune("\t\n\r", r); short >= 0 {
				dst = append(dst, '\\', "tnr"[short])
			} else {
				dst = fmt.Appendf(dst, `\u%04x`, r)
			}
		}
		i += size
	}
	return append(dst, text[start:]...)
}

func printable(text string) string { return string(appendPrintable(nil, []byte(text))) }

var plainWord = regexp.MustCompile(`^[\pL\pN_@%+:,./-][\pL\pN_@%+=:,./-]*$`)

// shellWord quotes text so that it shows as it is, and a shell reads it back as one word.
func shellWord(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case printable(text) == text:
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	word := []byte("$'")
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			word = fmt.Appendf(word, `\x%02x`, b)
		} else {
			word = append(word, b)
		}
	}
	return string(word) + "'"
}

// count returns "1 record" or "2,000 records".
func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// moment returns a time and how long ago it was.
func moment(t time.Time) string { return timestamp(t) + " (" + humanize.Time(t) + ")" }

// offsets describes the range [from, to) by its first and last offset.
func offsets(from, to int64) string {
	switch {
	case to <= from:
		return "no records"
	case to == from+1:
		return fmt.Sprint("offset ", from)
	}
	return fmt.Sprintf("offsets %d to %d", from, to-1)
}
