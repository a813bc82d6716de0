package main

import (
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
