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
	"sync/atomic"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/inflight"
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

// body reads the request's body. The call keeps its room in the budget.
func (c *call) body() ([]byte, error) {
	length, limit := int(c.r.ContentLength), c.options.MaxBodyBytes
	if c.r.ContentLength > int64(limit) {
		return nil, &streambed.LimitError{What: "request bytes", Size: length, Limit: limit}
	}
	if encoding := c.r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, &problem{status: http.StatusUnsupportedMediaType, Code: "unsupported", Message: "send the body with no Content-Encoding"}
	}
	if length == 0 {
		return nil, nil
	}
	in := &upload{call: c, control: http.NewResponseController(c.w)}
	// The first bytes need no room, so a client that only promises a body holds none.
	var body bytes.Buffer
	if err := in.copy(&body, inflight.FreeBytes); err != nil || in.ended {
		return body.Bytes(), err
	}
	if length < 0 {
		length = limit
	}
	room, err := c.budget.Receiving.Hold(c.r.Context(), length)
	if err != nil {
		// Many clients read no response until they have sent the whole body.
		_ = in.copy(io.Discard, limit)
		return nil, err
	}
	c.hold(room)
	room.Watch(crowdedStall, in.drop)
	defer room.Unwatch()
	if c.r.ContentLength > 0 {
		body.Grow(length - body.Len() + bytes.MinRead)
	}
	err = in.copy(&body, limit+1)
	room.Shrink(body.Cap())
	return body.Bytes(), err
}

// An upload reads a request's body, and gives up on a client that stalls.
type upload struct {
	*call
	control *http.ResponseController
	bytes   int
	ended   bool
	dropped atomic.Bool
}

var errSlowBody = &problem{status: http.StatusRequestTimeout, Code: "timeout", Message: "the body came too slowly; nothing was written"}

// copy reads until the body ends, or upTo bytes of it have been read in all.
func (u *upload) copy(to io.Writer, upTo int) error {
	for u.bytes < upTo {
		_ = u.control.SetReadDeadline(time.Now().Add(u.stall)) // As in ServeHTTP.
		if u.dropped.Load() {
			u.drop()
			return errSlowBody
		}
		n, err := io.CopyN(to, u.r.Body, int64(min(pieceBytes, upTo-u.bytes)))
		u.bytes += int(n)
		u.room.Moved()
		switch {
		case u.bytes > u.options.MaxBodyBytes:
			return &streambed.LimitError{What: "request bytes", Size: u.bytes, Limit: u.options.MaxBodyBytes}
		case errors.Is(err, io.EOF):
			u.room.Unwatch()
			u.ended = true
			_ = u.control.SetReadDeadline(time.Time{})
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return errSlowBody
		case err != nil:
			return invalid("the body did not arrive whole, so nothing was written: %v", err)
		}
	}
	return nil
}

// drop ends the read that is under way, and those after it.
func (u *upload) drop() {
	u.dropped.Store(true)
	_ = u.control.SetReadDeadline(time.Now())
}
