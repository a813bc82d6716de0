package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/internal/lag"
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
	if live != "" {
		out.subscriber = lag.Join(c.options.Provider, lag.HTTP, c.codecName(c.name).Namespace)
		defer out.subscriber.Leave()
	}
	if live == "sse" {
		return c.serveEvents(ctx, out)
	}
	q, err := c.parseRead(c.query["offset"], live)
	if err != nil {
		return err
	}
	r, b, err := c.open(ctx, q)
	if errors.Is(err, errEarly) && live != "" {
		r, b, err = c.await(ctx, q, c.options.LongPollTimeout)
	}
	switch {
	case errors.Is(err, errEarly):
		r, b, err = &reader{}, &batch{next: position{Cursor: q.start.Cursor}, body: []byte("[]")}, nil
	case err == nil && live != "" && !b.shown && !b.more && b.closed == "":
		b, err = r.poll(ctx, c.options.LongPollTimeout)
	case err == nil && live != "":
		r.keepFeed()
	}
	if err == nil && c.link != nil {
		// It may have expired during the wait.
		err = c.mayRead(c.name)
	}
	if err == nil {
		c.respond(out, r, b, live != "")
	}
	return err
}

// A readQuery is what a GET asks for.
type readQuery struct {
	live    string
	start   streambed.Start
	pending string
	topics  []string
	// asRecords shows records even if the stream has a content type.
	asRecords bool
	// standing leaves out the records that are already superseded.
	standing bool
	// followsReuse goes on to the later streams of a workflow id.
	followsReuse bool
	// waits says that the stream may be one whose owner has yet to start. A client of the
	// protocol opens a live read with a catch-up read, so any read with an offset does.
	waits bool
}

func (c *call) parseRead(offsets []string, live string) (q readQuery, err error) {
	if q.start, q.pending, err = c.start(offsets, live != ""); err != nil {
		return q, err
	}
	view := c.query.Get("view")
	if view != "" && view != "records" {
		return q, invalid("view is %.40q; it can be records", view)
	}
	superseded := c.query.Get("superseded")
	if superseded != "" && superseded != "skip" {
		return q, invalid("superseded is %.40q; it can be skip", superseded)
	}
	reuse := c.query.Get("reuse")
	if reuse != "" && (reuse != "follow" || c.name.Owner != streambed.OwnerWorkflow) {
		return q, invalid("reuse is %.40q; it can be follow, and only for a workflow's stream", reuse)
	}
	q.live, q.asRecords, q.standing, q.followsReuse = live, view != "", superseded != "", reuse != ""
	q.topics = slices.Compact(slices.Sorted(slices.Values(c.query["topic"])))
	if len(q.topics) > maxTopics {
		return q, invalid("a read can name %d topics, not %d", maxTopics, len(q.topics))
	}
	q.waits = c.name.Owner != streambed.OwnerNone && c.name.Run == "" && len(offsets) > 0 && q.start.Cursor.IsZero()
	request := streambed.ReadRequest{Topics: q.topics}
	return q, request.Validate()
}

// errEarly says that a read has come before its stream, or before the next if it follows a reused id.
var errEarly = errors.New("the stream does not exist yet")

// open finds the stream, and reads the first batch.
func (c *call) open(ctx context.Context, q readQuery) (*reader, *batch, error) {
	if q.live != "" && c.serving.Err() != nil {
		return nil, nil, errShutdown
	}
	step, err := c.findStep(ctx, q)
	info := &step.Stream
	if err == nil && info.Expiry.Idle > 0 {
		err = c.store.Touch(ctx, info.ID)
	}
	if err != nil {
		return nil, nil, err
	}
	r := &reader{call: c, events: q.live == "sse", standing: q.standing, followsReuse: q.followsReuse, at: position{pending: q.pending}}
	if !q.asRecords {
		r.contentType = info.ContentType
	}
	if charset := otherCharset(r.contentType); r.events && charset != "" && charset != "us-ascii" {
		return nil, nil, invalid("SSE carries only UTF-8, and the stream's charset is %.40q; read it with live=long-poll", charset)
	}
	r.view = &view{
		Handler: c.Handler, stream: info.ID, name: info.Name, topics: q.topics, idle: info.Expiry.Idle,
		form: formOf(r.contentType), isUTF8: formOf(r.contentType) == asText && otherCharset(r.contentType) == "",
	}
	if step.Notice != nil {
		r.at.Cursor = step.Notice.Cursor(info.ID)
		return r, r.handOver(r.at.Cursor, *step.Notice), nil
	}
	b, err := r.read(ctx, q.start, streambed.Cursor{})
	return r, b, err
}

// findStep returns the stream to read, or errEarly.
func (c *call) findStep(ctx context.Context, q readQuery) (catalog.Step, error) {
	if q.followsReuse {
		return c.locate(ctx, q)
	}
	info, err := c.findFor(ctx, q)
	if errors.Is(err, streambed.ErrNotFound) && q.waits {
		err = errEarly
	}
	return catalog.Step{Stream: info}, err
}

// await opens a stream whose owner may be about to start. After the timeout it returns errEarly.
// It looks again and again: making a stream for the owner to adopt would let any reader fill the store.
func (c *call) await(ctx context.Context, q readQuery, timeout time.Duration) (*reader, *batch, error) {
	// All that the stream will have is later than now. With no cursor, this is the beginning.
	q.start = streambed.After(q.start.Cursor)
	delays, deadline := flow.BackOff(20*time.Millisecond, time.Second), time.Now().Add(timeout)
	for time.Now().Before(deadline) {
		if err := flow.Pause(ctx, min(delays.NextBackOff(), time.Until(deadline)), nil); err != nil {
			return nil, nil, err
		}
		if r, b, err := c.open(ctx, q); !errors.Is(err, errEarly) {
			return r, b, err
		}
	}
	return nil, nil, errEarly
}

func (c *call) start(offsets []string, live bool) (_ streambed.Start, pending string, _ error) {
	switch {
	case len(offsets) > 1:
		return streambed.Start{}, "", invalid("a read has one offset, not %d", len(offsets))
	case isRecordCursor(c.query.Get("cursor")):
		return streambed.Start{}, "", invalid("give a record's cursor as offset; the parameter cursor is the protocol's, and is no position")
	case len(offsets) == 0 && live:
		return streambed.Start{}, "", invalid("a live read needs an offset; -1 is the beginning")
	case c.query.Has("last") && c.r.Header.Get("Last-Event-ID") == "" && (len(offsets) == 0 || offsets[0] == "now" || offsets[0] == "-1"):
		// A client repeats its parameters when it resumes, so any other offset wins.
		n, err := parseWhole("last", c.query.Get("last"), maxWhole)
		return streambed.Last(n), "", err
	case len(offsets) == 0:
		return streambed.Beginning(), "", nil
	}
	return parsePosition(offsets[0])
}

// interval returns the protocol's cursor for this call.
func (c *call) interval() int64 {
	previous, _ := parseWhole("cursor", c.query.Get("cursor"), maxWhole) // One that is not ours counts as none.
	return nextInterval(previous)
}

// respond answers a catch-up read or a long poll.
func (c *call) respond(out *output, r *reader, b *batch, live bool) {
	header := c.w.Header()
	setPosition(header, b.next.offset(), b.closed)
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
		tag := fmt.Sprintf(`"%s:%t:%s:%x"`, b.next.offset(), b.more, b.closed, xxhash.Sum64(b.body))
		if header.Set("ETag", tag); strings.Contains(c.r.Header.Get("If-None-Match"), tag) {
			c.w.WriteHeader(http.StatusNotModified)
			return
		}
	}
	header.Set("Content-Type", contentType(&streambed.Info{ContentType: r.contentType}))
	header.Set("Content-Length", strconv.Itoa(len(b.body)))
	out.subscriber.Delivering(b.first)
	out.holding(func() { out.write(b.body) })
}
