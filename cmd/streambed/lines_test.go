package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/streambed/streambed"
)

func utf16(t *testing.T, order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	saved, err := unicode.UTF16(order, mark).NewEncoder().String(text)
	require.NoError(t, err)
	return saved
}

func TestAppendReadsFilesAsSaved(t *testing.T) {
	t.Parallel()
	const clean = "\"é\"\n{\"a\":\"😀\"}\n3\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	sh := inDir(t, newStore(t, nil))
	for name, saved := range map[string]string{
		"BOM":              "\ufeff" + clean,
		"joined":           "\ufeff" + strings.Replace(clean, "\n", "\n\ufeff", 1),
		"CRLF":             windows,
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":         utf16(t, unicode.LittleEndian, unicode.UseBOM, windows),
		"UTF-16BE":         utf16(t, unicode.BigEndian, unicode.UseBOM, clean),
		"no final newline": strings.TrimSpace(windows),
		"blank lines":      "\n" + strings.ReplaceAll(clean, "\n", "\n \t\r\n\n"),
	} {
		sh.ok("append", name, fileOf(t, saved))
		require.Equal(t, clean, sh.ok("tail", name, "--values"), name)
		sh.feed(saved, "append", "text "+name, "--text").exits(exitDone)
		require.Equal(t, clean, sh.ok("tail", "text "+name, "--text"), name)
	}
}

func TestAppendNamesTheBadLine(t *testing.T) {
	t.Parallel()
	sh := inDir(t, newStore(t, nil))
	fits := strings.Repeat("x", streambed.MaxRecordBytes-len(`""`))
	for name, c := range map[string]struct{ input, complaint string }{
		"Latin-1":       {"tea\r\n\r\ncaf\xe9 au lait\r\nmore\r\n", "line 3 of standard input is not UTF-8"},
		"cut short":     {"tea\ncaf\xc3", "line 2 of standard input is not UTF-8"},
		"bare UTF-16":   {"tea\n" + utf16(t, unicode.LittleEndian, unicode.IgnoreBOM, "coffee\n"), "line 2 of standard input has a zero byte"},
		"long":          {"tea\n" + fits + fits + "\nmore\n", "line 2 of standard input is over the limit of 4.0 MiB"},
		"long, as JSON": {"tea\n" + fits + "x\n", "line 2 of standard input is over the limit"},
	} {
		complaint := sh.feed(c.input, "append", name, "--text").exits(exitFailed).stderr.String()
		require.Contains(t, complaint, c.complaint)
		require.Contains(t, complaint, "written through line 1 of standard input, and no further")
		require.Equal(t, "tea\n", sh.ok("tail", name, "--text"), name)
	}
	sh.feed(fits+"\r\n", "append", "fits", "--text").exits(exitDone)
	require.Len(t, sh.ok("tail", "fits", "--text"), len(fits)+1)
}

func TestLinesAreCountedHoweverTheyArrive(t *testing.T) {
	var lines []int64
	input := iotest.OneByteReader(strings.NewReader("1\r\n\r\n3\r4\n\n\r\n7"))
	require.NoError(t, lineFormat{}.read("input", input, func(at place, body []byte) error {
		require.EqualValues(t, body[0]-'0', at.line)
		lines = append(lines, at.line)
		return nil
	}))
	require.Equal(t, []int64{1, 3, 4, 7}, lines)
}

// records returns the bodies of an input's records, with a bar between them, however the input arrives.
func records(t *testing.T, format lineFormat, input string) (joined, complaint string) {
	read := func(r io.Reader) (string, string) {
		var bodies []string
		err := format.read("in", r, func(_ place, body []byte) error {
			bodies = append(bodies, string(body))
			return nil
		})
		return strings.Join(bodies, "|"), strings.TrimPrefix(fmt.Sprint(err), "<nil>")
	}
	joined, complaint = read(strings.NewReader(input))
	if len(input) < 1000 {
		slowly, slowComplaint := read(iotest.OneByteReader(strings.NewReader(input)))
		require.Equal(t, []string{joined, complaint}, []string{slowly, slowComplaint})
	}
	return joined, complaint
}

func TestAppendTakesAnySequenceOfJSONValues(t *testing.T) {
	for input, want := range map[string]string{
		"{\r\n\t\"a\": [\r\n\t\t1,\r\n\r\n\t\t\" b  \"\r\n\t]\r\n}\r\n{}": `{"a":[1," b  "]}|{}`,
		`{"a":1}{"a":2} 3 "four" null`:                                    `{"a":1}|{"a":2}|3|"four"|null`,
		"[\n  1,\n  [2, 3],\n  {\n \"a\": 4\n  }\n]\n[]\n[5]":             `1|[2, 3]|{"a":4}|5`,
		`12345678901234567890.10 "<\u00e9\ud83d>" "\ufeff"`:               `12345678901234567890.10|"<\u00e9\ud83d>"|"\ufeff"`,
		" \n\n": "",
	} {
		got, complaint := records(t, lineFormat{}, input)
		require.Empty(t, complaint)
		require.Equal(t, want, got)
	}
	got, _ := records(t, lineFormat{keepArrays: true}, "[1,\n2]\n[]")
	require.Equal(t, "[1,2]|[]", got)
	got, _ = records(t, lineFormat{raw: true}, "[1,\n2]\n3")
	require.Equal(t, "[1,2]\n|3\n", got)

	// An array, and a run of blank lines, may be longer than any record.
	element := `"` + strings.Repeat("x", streambed.MaxRecordBytes-2) + `"`
	got, complaint := records(t, lineFormat{}, "["+strings.Repeat(element+",", 3)+strings.Repeat("\n", maxValueBytes)+"1]")
	require.Empty(t, complaint)
	require.Len(t, got, 3*len(element+"|")+1)
}

func TestAppendNamesTheBadValue(t *testing.T) {
	for input, want := range map[string]string{
		"1\n2027-01-04":     "value at line 2 of in is not JSON",
		"1\n007":            "value at line 2 of in is not JSON",
		"1\n\"a\",\"b\"":    "value at line 2 of in is not JSON",
		"1\n\n]":            "value at line 3 of in is not JSON",
		"1\n{\n\"a\":":      "value at line 2 of in is not JSON",
		"1\n\"a\nb\"":       "value at line 2 of in is not JSON",
		"[1,\n\n tea]":      "value at line 3 of in is not JSON",
		"[1\n2]":            "value at line 2 of in is not JSON",
		"[1,]":              "value at line 1 of in is not JSON",
		"[1,":               "value at line 1 of in is not JSON",
		"[1,23":             "value at line 1 of in is not JSON",
		"[1}":               "value at line 1 of in is not JSON",
		"\n[1\n":            "line 2 of in starts an array that does not end",
		"1\n{\n\"caf\xe9\"": "line 3 of in is not UTF-8",
		"1\n23\x00":         "line 2 of in has a zero byte",
		"\xff\xfe1\x00\n\x00\"\x00\x3d\xd8\"\x00":             "line 2 of in has half a character",
		"1\n{\"a\":\"" + strings.Repeat("x", 2*maxValueBytes): "line 2 of in is over the limit",
	} {
		got, complaint := records(t, lineFormat{}, input)
		require.Contains(t, complaint, want, "%.40q", input)
		require.Equal(t, "1", got, "%.40q", input)
	}
	sh := inDir(t, newStore(t, nil))
	require.Contains(t, sh.feed("[1,2,3,tea]", "append", "s").exits(exitFailed).stderr.String(), "through value 3 on line 1 of standard input, and no further")
}

func TestTailRefusesToPrintHalfASurrogatePairAsText(t *testing.T) {
	t.Parallel()
	s := serve(t, t.TempDir(), anyPorts...)
	for i, value := range []string{`"\ud83d"`, `"a\uDE00"`, `"\ud83d\ud83d\ude00"`, `"\\\ud83d"`} {
		name := string(rune('a' + i))
		s.shell().feed(value, "append", name).exits(exitDone)
		require.Contains(t, s.shell().fails(exitFailed, "tail", name, "--text"), "half of a surrogate pair", value)
		require.Equal(t, value+"\n", s.shell().ok("tail", name, "--values"))
	}
	s.shell().feed(`"\uD83D\ude00 \ufffd \\ud83d"`, "append", "whole").exits(exitDone)
	require.Equal(t, "😀 \ufffd \\ud83d\n", s.shell().ok("tail", "whole", "--text"))
}

// A line that is all there is taken without the decoder, and one that comes a byte at a time is not.
func TestObjectLinesAreReadAsTheDecoderReadsThem(t *testing.T) {
	lines := []string{
		`{"a":1}`, `{}`, `{"a": [1, {}]}`, `{"a":1} {"b":2}`, `{"a":1}{"b":2}`, ` {}`, `{} `, ``, `7`, `[{},`, `{}]`,
		`{"a":`, "{\"a\":\r1}", `{"a"}`, "{\"a\":\"\x00\"}", "{}\x00", byteOrderMark + `{}`,
	}
	read := func(r io.Reader) (all []string) {
		err := lineFormat{}.read("in", r, func(at place, body []byte) error {
			all = append(all, fmt.Sprintf("%s: %s", at, body))
			return nil
		})
		return append(all, fmt.Sprint(err))
	}
	for _, end := range []string{"\n", "\r\n", "\r"} {
		for _, a := range lines {
			for _, b := range lines {
				input := strings.Join([]string{"{}", "{}", a, b, "{}", "{}"}, end)
				require.Equal(t, read(iotest.OneByteReader(strings.NewReader(input))), read(strings.NewReader(input)), "%q", input)
			}
		}
	}
}
