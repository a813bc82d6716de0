package web

import (
	"bytes"
	"context"
	"mime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/streambed/streambed"
)

const (
	// afterReturn is pending when SSE has sent a carriage return as a line feed.
	afterReturn = "\r"
	// maxLookBack bounds the records that are searched for the start of a character.
	maxLookBack = 16
)

// otherCharset returns the character set that a content type of text names, unless that is UTF-8.
func otherCharset(contentType string) string {
	_, parameters, _ := mime.ParseMediaType(contentType) // With a bad parameter there are none.
	charset := strings.ToLower(parameters["charset"])
	if formOf(contentType) != asText || charset == "utf-8" || charset == "utf8" {
		return ""
	}
	return charset
}

// unfinished returns the end of text, if that is only the start of a character.
func unfinished(text []byte) []byte {
	for i := len(text) - 1; i >= 0 && i > len(text)-utf8.UTFMax; i-- {
		if !utf8.FullRune(text[i:]) {
			return text[i:]
		}
	}
	return nil
}

func isPending(text []byte) bool {
	return string(text) == afterReturn || (len(text) > 0 && len(unfinished(text)) == len(text))
}

// joinText returns a batch as it must be sent to a reader with these pending bytes.
//
// A writer may cut text anywhere, but clients decode each response and event by itself.
// So the start of a character is held back until its end comes or the stream closes,
// and the line feed of a line break that SSE has already sent is left out. What is
// pending travels in the offset, so that a reader can resume on any server.
func (v *view) joinText(b *batch, pending string, events bool) *batch {
	if v.form != asText {
		return b
	}
	joined := *b
	switch {
	case pending == afterReturn:
		joined.body = bytes.TrimPrefix(b.body, []byte("\n"))
	case pending != "":
		joined.body = slices.Concat([]byte(pending), b.body)
	}
	switch start := unfinished(joined.body); {
	case b.closed != "":
	case v.isUTF8 && start != nil:
		joined.body, joined.next.pending = joined.body[:len(joined.body)-len(start)], string(start)
	case events && bytes.HasSuffix(joined.body, []byte(afterReturn)), pending == afterReturn && len(b.body) == 0:
		joined.next.pending = afterReturn
	}
	if pending == "" && joined.next.pending == "" {
		return b
	}
	joined.shown = len(joined.body) > 0
	return v.complete(joined)
}

// beginsMidCharacter reports whether a batch starts with the end of a character that a reader knows nothing of.
// That reader started at now, at a record's cursor or at the offset that a writer was given.
func (v *view) beginsMidCharacter(b *batch, pending string) bool {
	return v.isUTF8 && pending == "" && len(b.body) > 0 && !utf8.RuneStart(b.body[0])
}

// unfinishedBefore returns the start of a character that the records before an offset leave unfinished, if they are retained.
func (v *view) unfinishedBefore(ctx context.Context, offset int64) (string, error) {
	var text []byte
	for at := offset - 1; at >= max(offset-maxLookBack, 0) && len(text) < utf8.UTFMax-1; at-- {
		// Notices can come before the record.
		page, err := v.store.Read(ctx, streambed.ReadRequest{Stream: v.stream, Start: streambed.At(at), Limit: maxLookBack})
		if has[*streambed.TruncatedError](err) {
			break
		} else if err != nil {
			return "", err
		}
		page.Records = slices.DeleteFunc(slices.Clone(page.Records), func(r streambed.Record) bool {
			return r.Offset != at || r.Kind != streambed.Data || (len(v.topics) > 0 && !slices.Contains(v.topics, r.Topic))
		})
		b, err := v.encode(&page)
		if err != nil {
			return "", err
		}
		text = slices.Concat(b.body[max(len(b.body)-utf8.UTFMax, 0):], text)
	}
	return string(unfinished(text)), nil
}
