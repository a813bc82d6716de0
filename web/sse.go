package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// endMark follows the offset in the id of a closed stream's last event. An
// EventSource connects again whenever a response ends, and only a 204 stops it.
const endMark = ".end"

// leastResponse is how long a response lasts that ends with a failure which may pass. The protocol's
// client connects again at once, and stops for good after a few responses that are shorter than a second.
const leastResponse = 1250 * time.Millisecond

// serveEvents answers a GET for SSE.
func (c *call) serveEvents(ctx context.Context, out *output) error {
	began, offsets := time.Now(), c.query["offset"]
	id, sawEnd := strings.CutSuffix(c.r.Header.Get("Last-Event-ID"), endMark)
	if id != "" {
		offsets = []string{id}
	}
	q, err := c.parseRead(offsets, "sse")
	if err != nil {
		return err
	}
	r, first, err := c.open(ctx, q)
	switch {
	case errors.Is(err, errEarly):
	case err != nil:
		// An EventSource never tries again after a status, so one that may pass is sent as an event.
		p := c.explain(c.r, err)
		if err = p; p.status < statusClientLeft {
			return p
		}
	case sawEnd && first.closed != "" && !first.shown:
		c.w.WriteHeader(http.StatusNoContent)
		return nil
	case r.view.form == asBinary:
		c.w.Header().Set(headerEncoding, "base64")
	}
	c.w.Header().Set("Content-Type", "text/event-stream")
	// A proxy that compresses the events would hold them back, and so would nginx's buffer.
	c.w.Header().Set("Cache-Control", "no-cache, no-store, no-transform")
	c.w.Header().Set("X-Accel-Buffering", "no")
	out.write([]byte("retry:1000\n"))
	// The cursor only keys a cache by the client's next request, so one will do for the whole response.
	s := &eventStream{call: c, out: out, reader: r, ending: fmt.Appendf(nil, `,"streamCursor":"%d"}`+"\n\n", c.interval())}
	for {
		if errors.Is(err, errEarly) {
			first, err = s.awaitOwner(ctx, q)
		}
		if err == nil {
			err = s.run(ctx, first)
		}
		if err != nil || out.err != nil || !q.followsReuse {
			break
		}
		q.start, s.done = streambed.After(s.reader.at.Cursor), false
		s.reader, first, err = c.open(ctx, q)
	}
	c.hold(nil)
	if errors.Is(err, http.ErrNotSupported) {
		err = fmt.Errorf("SSE needs a ResponseWriter that has Flush or Unwrap: %w", err)
	} else if out.err != nil {
		return nil
	}
	if err != nil {
		p := c.explain(c.r, err)
		out.write(fmt.Appendf(nil, "event: error\ndata:%s\n\n", p.json()))
		if out.flush(); p.status > statusClientLeft {
			_ = flow.Pause(ctx, leastResponse-time.Since(began), nil) // The response ends either way.
		}
	}
	return nil
}

// An eventStream is one SSE response.
type eventStream struct {
	*call
	out    *output
	reader *reader
	// ending completes the control event of a stream that is open.
	ending []byte
	// done says that the reader has sent its last batch, or that the client has gone.
	done bool
}

// awaitOwner sends heartbeats until the stream exists, and returns its first batch.
func (s *eventStream) awaitOwner(ctx context.Context, q readQuery) (first *batch, err error) {
	for nothing := (&view{}).complete(batch{next: position{Cursor: q.start.Cursor}}); s.send(nothing); {
		if s.reader, first, err = s.await(ctx, q, s.heartbeat); !errors.Is(err, errEarly) {
			return first, err
		}
		if err := s.mayRead(s.name); err != nil {
			return nil, err
		}
	}
	return nil, s.out.err
}

// run sends b and all that follows it, until the stream closes or there is an error.
func (s *eventStream) run(ctx context.Context, b *batch) (err error) {
	for allowed := time.Now(); s.send(b) && b.more; {
		if time.Since(allowed) > s.heartbeat {
			allowed, err = time.Now(), s.mayGoOn()
		}
		if err = cmp.Or(err, ctx.Err()); err == nil {
			b, err = s.reader.readOn(ctx)
		}
		if err != nil {
			return err
		}
	}
	if s.done {
		return s.out.err
	}
	defer s.reader.join()()
	for err == nil && !s.done {
		err = s.beat(ctx)
	}
	return cmp.Or(err, s.out.err)
}

// beat sends what comes within one heartbeat. It then checks that the client may still read, and tells it where it stands.
func (s *eventStream) beat(ctx context.Context) (err error) {
	waiting, cancel := s.reader.within(ctx, s.heartbeat)
	defer cancel()
	for batches := []*batch(nil); ; clear(batches) {
		if batches, err = s.reader.next(ctx, waiting, batches[:0]); len(batches) == 0 {
			break
		}
		if err != nil || !s.send(batches...) {
			return err
		}
	}
	if err := cmp.Or(ctx.Err(), s.mayGoOn()); err != nil {
		return err
	}
	b, err := s.reader.readOn(ctx)
	if err == nil {
		s.send(b)
	}
	return err
}

// mayGoOn asks again what was asked when the reader's stream was opened.
func (s *eventStream) mayGoOn() error {
	err := s.mayRead(s.name)
	if err == nil && s.reader.followsReuse {
		err = s.mayRead(s.reader.view.name)
	}
	return err
}

// send writes batches to the connection together, and reports whether there is any point in sending more.
func (s *eventStream) send(batches ...*batch) bool {
	s.out.holding(func() {
		for _, b := range batches {
			s.out.subscriber.Delivering(b.first)
			s.out.write(b.events())
			if b.closed == "" {
				s.out.write(s.ending)
			}
			s.done = b.closed != "" || b.last
		}
		s.out.flush()
	})
	s.out.subscriber.Delivered(batches[len(batches)-1].more)
	s.done = s.done || s.out.err != nil
	return !s.done
}

// encodeEvents returns a batch's data event, if it has one, and its control event. Unless
// the stream has closed, that lacks its last field, which differs between readers.
func encodeEvents(b *batch, f form) (events []byte) {
	offset := b.next.offset()
	if b.shown {
		events = fmt.Appendf(make([]byte, 0, eventBytes(b.body, f)), "id:%s\nevent: data\n", offset)
		if f == asBinary {
			events = append(base64.StdEncoding.AppendEncode(append(events, "data:"...), b.body), '\n')
		} else {
			events = appendLines(events, b.body)
		}
		events = append(events, '\n')
	}
	if b.closed != "" {
		events = fmt.Appendf(events, "id:%s%s\n", offset, endMark)
	} else {
		events = fmt.Appendf(events, "id:%s\n", offset)
	}
	events = fmt.Appendf(events, "event: control\n"+`data:{"streamNextOffset":%q`, offset)
	if !b.more {
		events = append(events, `,"upToDate":true`...)
	}
	if b.closed != "" {
		events = fmt.Appendf(events, `,"streamClosed":true,"outcome":%q}`+"\n\n", b.closed)
	}
	return events
}

// appendLines makes each line of text a field, so that no text can end the event or start another.
func appendLines(events, text []byte) []byte {
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	for line := range bytes.SplitSeq(text, []byte("\n")) {
		// A client drops one space after the colon.
		if events = append(events, "data:"...); bytes.HasPrefix(line, []byte(" ")) {
			events = append(events, ' ')
		}
		events = append(append(events, line...), '\n')
	}
	return events
}
