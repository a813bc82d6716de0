package main

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReadTextDecodes(t *testing.T) {
	for name, content := range map[string]string{
		"UTF-8":          "é\r\n",
		"UTF-8 with BOM": "\xef\xbb\xbfé\r\n",
		"UTF-16LE":       "\xff\xfe\xe9\x00\r\x00\n\x00",
		"UTF-16BE":       "\xfe\xff\x00\xe9\x00\r\x00\n",
	} {
		text, err := readText(fileOf(t, content))
		require.NoError(t, err, name)
		require.Equal(t, "é\r\n", text, name)
	}
}

func TestReadTextNamesTheCause(t *testing.T) {
	_, err := readText(filepath.Join(t.TempDir(), "missing"))
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = readText(t.TempDir())
	require.ErrorContains(t, err, "is a directory")
	_, err = readText(fileOf(t, "tea\ncaf\xe9 au lait"))
	require.ErrorContains(t, err, "not UTF-8, at line 2")
	_, err = readText(fileOf(t, strings.Repeat("x", maxTextBytes+1)))
	require.ErrorContains(t, err, "limit")
}

func TestSplitWords(t *testing.T) {
	// A word that is too long is cut between characters.
	long := strings.Repeat("語", maxWordBytes/3+1)
	for text, want := range map[string][]string{
		"":               nil,
		" \n":            {" \n"},
		"  a b\r\n\r\nc": {"  a ", "b\r\n\r\n", "c"},
		long + "語":       {long, "語"},
	} {
		require.Equal(t, want, slices.Collect(splitWords(text)))
	}
}
