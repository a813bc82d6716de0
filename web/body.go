package web

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/streambed/streambed"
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
