package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/streambed/streambed"
)

// maxTopics bounds a read's filter.
const maxTopics = 256

// read answers GET.
func (c *call) read(ctx context.Context) error {
	live := c.query.Get("live")
	if !slices.Contains([]string{"", "long-poll", "sse"}, live) {
		return invalid("live is %.40q; it can be long-poll or sse", live)
	}
	if live != "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(c.serving, cancel)()
	}
	out := c.output()
	defer out.close()
	if live == "sse" {
		return c.serveEvents(ctx, out)
	}
	r, b, err := c.open(ctx, c.query["offset"], live != "")
	if err != nil {
		return err
	}
	if live != "" && !b.shown && !b.more && b.closed == "" {
		if b, err = r.poll(ctx, c.options.LongPollTimeout); err != nil {
			return err
		}
	}
	c.respond(out, r, b, live != "")
	return nil
}

// open finds the stream, and reads the first batch after an offset.
func (c *call) open(ctx context.Context, offsets []string, live bool) (*reader, *batch, error) {
	start, err := c.start(offsets, live)
	if err != nil {
		return nil, nil, err
	}
	if live && c.serving.Err() != nil {
		return nil, nil, errShutdown
	}
	info, err := c.find(ctx)
	if errors.Is(err, streambed.ErrNotFound) && live && c.name.Owner != streambed.OwnerNone && c.name.Run == "" && start.Cursor.IsZero() {
		// All that it will have is later than now.
		start, c.early = streambed.Beginning(), true
		info, err = c.await(ctx)
	}
	if err == nil && info.Expiry.Idle > 0 {
		err = c.store.Touch(ctx, info.ID)
	}
	if err != nil {
		return nil, nil, err
	}
	r := &reader{Handler: c.Handler, contentType: info.ContentType}
	switch c.query.Get("view") {
	case "records":
		r.contentType = ""
	case "":
	default:
		return nil, nil, invalid("view is %.40q; it can be records", c.query.Get("view"))
	}
	topics := slices.Compact(slices.Sorted(slices.Values(c.query["topic"])))
	if len(topics) > maxTopics {
		return nil, nil, invalid("a read can name %d topics, not %d", maxTopics, len(topics))
	}
	r.view = &view{Handler: c.Handler, stream: info.ID, name: info.Name, topics: topics, form: formOf(r.contentType), idle: info.Expiry.Idle}
	b, err := r.read(ctx, start, streambed.Cursor{})
	return r, b, err
}

func (c *call) start(offsets []string, live bool) (streambed.Start, error) {
	switch {
	case len(offsets) > 1:
		return streambed.Start{}, invalid("a read has one offset, not %d", len(offsets))
	case isRecordCursor(c.query.Get("cursor")):
		return streambed.Start{}, invalid("give a record's cursor as offset; the parameter cursor is the protocol's, and is no position")
	case len(offsets) == 0 && live:
		return streambed.Start{}, invalid("a live read needs an offset; -1 is the beginning")
	case c.query.Has("last") && c.r.Header.Get("Last-Event-ID") == "" && (len(offsets) == 0 || offsets[0] == "now" || offsets[0] == "-1"):
		// A client repeats its parameters when it resumes, so any other offset wins.
		n, err := parseWhole("last", c.query.Get("last"), maxWhole)
		return streambed.Last(n), err
	case len(offsets) == 0:
		return streambed.Beginning(), nil
	}
	return parseOffset(offsets[0])
}

// interval returns the protocol's cursor for this call.
func (c *call) interval() int64 {
	previous, _ := parseWhole("cursor", c.query.Get("cursor"), maxWhole) // One that is not ours counts as none.
	return nextInterval(previous)
}

// respond answers a catch-up read or a long poll.
func (c *call) respond(out *output, r *reader, b *batch, live bool) {
	header := c.w.Header()
	setPosition(header, b.next, b.closed)
	if !b.more {
		header.Set(headerUpToDate, "true")
	}
	if live && b.closed == "" {
		setNumber(header, headerCursor, c.interval())
	}
	out.extend()
	if live && !b.shown && !b.more {
		c.w.WriteHeader(http.StatusNoContent)
		return
	}
	if c.query.Get("offset") != "now" {
		tag := fmt.Sprintf(`"%s:%t:%s:%x"`, formatOffset(b.next), b.more, b.closed, xxhash.Sum64(b.body))
		if header.Set("ETag", tag); strings.Contains(c.r.Header.Get("If-None-Match"), tag) {
			c.w.WriteHeader(http.StatusNotModified)
			return
		}
	}
	header.Set("Content-Type", contentType(&streambed.Info{ContentType: r.contentType}))
	header.Set("Content-Length", strconv.Itoa(len(b.body)))
	out.write(b.body)
}
