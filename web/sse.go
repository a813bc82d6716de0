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
)

// endMark follows the offset in the id of a closed stream's last event. An
// EventSource connects again whenever a response ends, and only a 204 stops it.
const endMark = ".end"

// serveEvents answers a GET for SSE.
func (c *call) serveEvents(ctx context.Context, out *output) error {
	offsets := c.query["offset"]
	id, sawEnd := strings.CutSuffix(c.r.Header.Get("Last-Event-ID"), endMark)
	if id != "" {
		offsets = []string{id}
	}
	r, first, err := c.open(ctx, offsets, true)
	switch {
	case err != nil:
		// An EventSource never tries again after a status, so one that may pass is sent as an event.
		p := c.explain(c.r, err)
		if err = p; p.status < statusClientLeft && (!c.early || p.status != http.StatusNotFound) {
			return p
		}
	case sawEnd && first.closed != "" && !first.shown:
		c.w.WriteHeader(http.StatusNoContent)
		return nil
	case r.view.form == asBinary:
		c.w.Header().Set(headerEncoding, "base64")
	}
	c.w.Header().Set("Content-Type", "text/event-stream")
	c.w.Header().Set("Cache-Control", "no-cache, no-store")
	c.w.Header().Set("X-Accel-Buffering", "no")
	out.write([]byte("retry:1000\n"))
	if c.early {
		// All that the stream will have is later than this request, whatever its offset.
		out.write([]byte("id:-1\n"))
	}
	if err == nil {
		err = (&eventStream{call: c, out: out, reader: r}).run(ctx, first)
	}
	if errors.Is(err, http.ErrNotSupported) {
		err = fmt.Errorf("SSE needs a ResponseWriter that has Flush or Unwrap: %w", err)
	} else if out.err != nil {
		return nil
	}
	if err != nil {
		out.write(fmt.Appendf(nil, "event: error\ndata:%s\n\n", c.explain(c.r, err).json()))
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
	done   bool
}

// run sends b and all that follows it, until the stream closes or there is an error.
func (s *eventStream) run(ctx context.Context, b *batch) (err error) {
	// The cursor only keys a cache by the client's next request, so one will do for the whole response.
	s.ending = fmt.Appendf(nil, `,"streamCursor":"%d"}`+"\n\n", s.interval())
	for allowed := time.Now(); s.send(b) && b.more; {
		if time.Since(allowed) > s.heartbeat {
			allowed, err = time.Now(), s.allow(s.r, s.name, Read)
		}
		if err == nil {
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
	if err := cmp.Or(ctx.Err(), s.allow(s.r, s.name, Read)); err != nil {
		return err
	}
	b, err := s.reader.readOn(ctx)
	if err == nil {
		s.send(b)
	}
	return err
}

// send writes batches to the connection together, and reports whether there is any point in sending more.
func (s *eventStream) send(batches ...*batch) bool {
	for _, b := range batches {
		s.out.write(b.events())
		if s.done = b.closed != ""; !s.done {
			s.out.write(s.ending)
		}
	}
	s.out.flush()
	s.done = s.done || s.out.err != nil
	return !s.done
}

// encodeEvents returns a batch's data event, if it has one, and its control event. Unless
// the stream has closed, that lacks its last field, which differs between readers.
func encodeEvents(b *batch, f form) (events []byte) {
	offset := formatOffset(b.next)
	if b.shown {
		events = fmt.Appendf(make([]byte, 0, len(b.body)+256), "id:%s\nevent: data\n", offset)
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
