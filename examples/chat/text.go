package main

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"unicode"

	"github.com/streambed/streambed/internal/savedtext"
)

const (
	// maxTextBytes is what one run can replay within a Workflow Task. Longer work would continue as new.
	maxTextBytes = 16 << 20
	// maxWordBytes keeps a text with no spaces under the limit on one record.
	maxWordBytes = 1 << 10
)

//go:embed reply.txt
var defaultText string

// readText returns a file as UTF-8. A byte order mark says how to read it, and is not part of it.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(savedtext.NewReader(file), maxTextBytes+1))
	switch {
	case errors.Is(err, savedtext.ErrNotUTF8):
		return "", fmt.Errorf("%s is not UTF-8, at line %d; save it as UTF-8, or as UTF-16 with a byte order mark", path, 1+bytes.Count(text, []byte("\n")))
	case len(text) > maxTextBytes:
		return "", fmt.Errorf("%s is over this example's limit of %d MiB; name a shorter file", path, maxTextBytes>>20)
	}
	return string(text), err
}

// splitWords yields each word with the space after it, so that the words add up to the text.
func splitWords(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, inWord, afterWord := 0, false, false
		for i, r := range text {
			space := unicode.IsSpace(r)
			if (afterWord && !space) || i-start >= maxWordBytes {
				if !yield(text[start:i]) {
					return
				}
				start = i
			}
			inWord, afterWord = !space, space && (inWord || afterWord)
		}
		if start < len(text) {
			yield(text[start:])
		}
	}
}

func endsParagraph(token string) bool { return strings.Count(token, "\n") > 1 }
