package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/recordjson"
)

const jsonType = "application/json"

// contentType is a stream's as the protocol shows it. One that was not made by PUT holds JSON.
func contentType(info *streambed.Info) string { return cmp.Or(info.ContentType, jsonType) }

// mediaType returns a content type in lower case and without parameters, or "" if it is none.
func mediaType(contentType string) string {
	media, _, _ := mime.ParseMediaType(contentType) // A bad parameter leaves the type good.
	if !strings.Contains(media, "/") {
		return ""
	}
	return media
}

// body reads the request's body. Memory grows with what has arrived, not with what was promised.
func (c *call) body() ([]byte, error) {
	limit := c.options.MaxBodyBytes
	tooLarge := &streambed.LimitError{What: "request bytes", Size: int(c.r.ContentLength), Limit: limit}
	if c.r.ContentLength > int64(limit) {
		return nil, tooLarge
	}
	if encoding := c.r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, &problem{status: http.StatusUnsupportedMediaType, Code: "unsupported", Message: "send the body with no Content-Encoding"}
	}
	var body bytes.Buffer
	for control := http.NewResponseController(c.w); c.r.ContentLength != 0; {
		_ = control.SetReadDeadline(time.Now().Add(c.stall)) // As in ServeHTTP.
		_, err := io.CopyN(&body, c.r.Body, pieceBytes)
		switch tooLarge.Size = body.Len(); {
		case body.Len() > limit:
			return nil, tooLarge
		case errors.Is(err, io.EOF):
			_ = control.SetReadDeadline(time.Time{})
			return body.Bytes(), nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, &problem{status: http.StatusRequestTimeout, Code: "timeout", Message: "the body came too slowly; nothing was written"}
		case err != nil:
			return nil, invalid("the body did not arrive whole, so nothing was written: %v", err)
		}
	}
	return nil, nil
}

// entries returns the records that a body of this media type stands for.
func (c *call) entries(media string, body []byte) (entries []streambed.Entry, _ error) {
	topic := c.query.Get("topic")
	if media == jsonType && len(body) > 0 {
		return messages(topic, body)
	}
	for len(body) > 0 {
		size := min(len(body), streambed.MaxRecordBytes)
		// SSE sends text a record at a time, so a cut leaves a character, and a line's end, whole.
		for least := size - utf8.UTFMax; size < len(body) && size > least && (!utf8.RuneStart(body[size]) || body[size] == '\n'); {
			size--
		}
		entries, body = append(entries, streambed.Entry{Topic: topic, Metadata: recordjson.BytesMetadata, Body: body[:size]}), body[size:]
	}
	return entries, nil
}

// messages makes a record of each element of a JSON array, or of any other JSON value.
func messages(topic string, body []byte) (entries []streambed.Entry, _ error) {
	if !utf8.Valid(body) {
		return nil, invalid("the body is not UTF-8, as JSON must be")
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, bytes.TrimPrefix(body, []byte("\ufeff"))); err != nil {
		return nil, invalid("the body is not JSON: %v", err)
	}
	if body = compact.Bytes(); body[0] != '[' {
		return []streambed.Entry{{Topic: topic, Metadata: recordjson.JSONMetadata, Body: body}}, nil
	}
	var budget streambed.Budget
	elements := json.NewDecoder(&compact)
	for _, _ = elements.Token(); elements.More(); {
		entry := streambed.Entry{Topic: topic, Metadata: recordjson.JSONMetadata}
		if err := cmp.Or(elements.Decode((*json.RawMessage)(&entry.Body)), budget.Add(&entry)); err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}
