package channel

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

const (
	// relayEvery is the least time between two notifications of a stream that is being followed.
	relayEvery = 10 * time.Millisecond
	// A store cannot be asked to wait for a name, so these pace the looks for a stream that is missing or closed.
	longestMissingPoll = 5 * time.Second
	closedPoll         = 30 * time.Second
)

// refresh brings the log of a stream's channel up to date. If log is nil, it is made only if there is something to say.
func (h *Hub) refresh(ctx context.Context, a *Address, log *streambed.StreamID) error {
	name, topics, ok := a.source()
	if !ok {
		return nil
	}
	source, err := h.owners.Find(ctx, name)
	if err == nil && log == nil {
		var n *Notification
		if n, _, err = h.standing(ctx, source.ID, topics); n != nil {
			err = h.use(ctx, a, func(log *streambed.Info) error {
				_, err := h.record(ctx, a, log.ID, source.ID, topics)
				return err
			})
		}
	} else if err == nil {
		_, err = h.record(ctx, a, *log, source.ID, topics)
	}
	return flow.Ignore(err, streambed.ErrNotFound)
}

// standing returns the notification for where a stream stands, or nil if it is open and has nothing to read.
func (h *Hub) standing(ctx context.Context, source streambed.StreamID, topics []string) (n *Notification, end int64, err error) {
	info, err := h.store.Describe(ctx, source)
	at := info.Latest
	if info.Closed != "" {
		topics = nil
	}
	// The position is that after a record, whatever notices follow it.
	if err == nil && (topics != nil || at.Notices > 0) {
		at = streambed.Cursor{Stream: source}
		if topics == nil {
			at.Offset = info.End
		}
		var page streambed.Page
		page, err = h.store.Read(ctx, streambed.ReadRequest{Stream: source, Start: streambed.Last(1), Topics: topics})
		for _, record := range page.Records {
			if !record.Kind.IsNotice() {
				at = record.Cursor(source)
			}
		}
	}
	if err != nil || (at.Offset == 0 && info.Closed == "") {
		return nil, info.End, err
	}
	return &Notification{Counter: at.Offset, Position: []byte(at.String()), Closed: info.Closed}, info.End, nil
}

// record logs where a stream stands, unless the log says so already, and returns an end that this covers.
//
// The counter is the offset in the position, unless that would not be the highest: a stream
// closes with no record, and one that is made again starts from 0. The log is read before
// the stream, so of two processes that race the one that knows less cannot have the higher counter.
func (h *Hub) record(ctx context.Context, a *Address, log, source streambed.StreamID, topics []string) (end int64, _ error) {
	for {
		latest, err := h.latest(ctx, a, log)
		if err != nil {
			return 0, err
		} else if latest == nil {
			latest = new(Notification)
		}
		n, end, err := h.standing(ctx, source, topics)
		if n == nil || (n.Closed == latest.Closed && bytes.Equal(n.Position, latest.Position)) {
			return end, err
		}
		n.Counter = max(n.Counter, latest.Counter+1)
		if _, err = h.store.Write(ctx, n.write(log)); !errors.As(err, new(*streambed.VersionError)) {
			return end, err
		}
	}
}

// passCounter raises the counter of a stream's channel above one that a listener has had.
// Counters follow offsets, so they go back with a store that is restored, and the listener would hear of nothing until they had caught up.
func (h *Hub) passCounter(ctx context.Context, a *Address, log streambed.StreamID, counter int64) error {
	if _, _, ok := a.source(); !ok || counter == 0 {
		return nil
	}
	if err := h.refresh(ctx, a, &log); err != nil {
		return err
	}
	latest, err := h.latest(ctx, a, log)
	switch {
	case err != nil || (latest != nil && latest.Counter >= counter):
		return err
	case latest == nil:
		// The stream is empty, so there is nothing to tell yet.
		return h.write(ctx, log, &Notification{Counter: counter})
	}
	latest.Counter = counter + 1
	return h.write(ctx, log, latest)
}

// relay keeps the log of a stream's channel up to date. It follows the name, so it goes on to a stream that is made again.
func (h *Hub) relay(ctx context.Context, a *Address, log streambed.StreamID) error {
	name, topics, _ := a.source()
	delays := flow.BackOff(relayEvery, longestMissingPoll)
	for {
		source, err := h.owners.Find(ctx, name)
		if err == nil {
			err = h.relayStream(ctx, a, log, &source, topics)
		}
		wait := delays.NextBackOff()
		switch {
		case flow.Ignore(err, streambed.ErrNotFound) != nil:
			return err
		case err != nil || name.Owner == streambed.OwnerNone:
		case name.Run != "" && name.Owner != streambed.OwnerWorkflow:
			return nil // Nothing reopens or replaces this activity's stream.
		default:
			wait = closedPoll
		}
		if err := flow.Pause(ctx, wait, nil); err != nil {
			return err
		}
	}
}

// relayStream returns nil once it has logged that the stream is closed.
func (h *Hub) relayStream(ctx context.Context, a *Address, log streambed.StreamID, source *streambed.Info, topics []string) error {
	closed := source.Closed != ""
	if source.Name.Owner != streambed.OwnerNone && !closed {
		_, stop := h.owners.Watch(source.ID)
		defer stop()
	}
	for {
		end, err := h.record(ctx, a, log, source.ID, topics)
		if err != nil || closed {
			return err
		}
		if err := flow.Pause(ctx, relayEvery, nil); err != nil {
			return err
		}
		// One record says that the stream has moved. The rest of a flood is never read.
		for page, err := range h.store.Follow(ctx, streambed.ReadRequest{Stream: source.ID, Start: streambed.At(end).SkipTruncated(), Topics: topics, Limit: 1}) {
			if err != nil {
				return err
			}
			if closed = page.Closed != ""; slices.ContainsFunc(page.Records, func(r streambed.Record) bool { return r.Kind == streambed.Gap || !r.Kind.IsNotice() }) {
				break
			}
		}
	}
}
