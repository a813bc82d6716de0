package index

import (
	"errors"
	"fmt"
	"slices"

	"github.com/streambed/streambed"
)

// A Waker answers one [streambed.WakeRequest] as its stream moves.
type Waker struct {
	req streambed.WakeRequest
	// scanned is the watch that readers were made for. Each stands where it has found nothing so far.
	scanned *watch
	readers []*Reader
}

// NewWaker returns a Waker for req.
func NewWaker(req streambed.WakeRequest) *Waker { return &Waker{req: req} }

// Poll returns the wake that answers the request, if there is one already; or
// due, if [Stream.IssueWake] should make one; or neither, to wait for a change.
func (k *Waker) Poll(view View, s *Snapshot) (wake *streambed.Wake, due bool, err error) {
	w := s.Watch
	if w == nil || w.Run != k.req.Run {
		return nil, false, notWatching(k.req.Run)
	}
	unacked := w.Last.Number > w.Acked
	if !unacked || k.req.Now {
		if due, err = k.scan(view, s); due || err != nil {
			return nil, due, err
		}
	}
	switch {
	case unacked && (k.req.Now || w.Last.Number > k.req.After):
		return &w.Last, false, nil
	case k.req.Now:
		return new(streambed.Wake), false, nil
	}
	return nil, false, nil
}

func notWatching(run string) error { return fmt.Errorf("%w: %s", streambed.ErrNotWatching, run) }

// scan reports whether some reader has anything that no wake has shown it.
func (k *Waker) scan(view View, s *Snapshot) (bool, error) {
	if w := s.Watch; w.WakeAtBase > 0 && s.Base >= w.WakeAtBase && (w.Last.Number <= w.Acked || w.Last.Base < w.WakeAtBase) {
		return true, nil
	} else if w != k.scanned {
		k.readers = k.readers[:0]
		for _, reader := range w.Readers {
			from := w.shown(s.ID)
			if place := reader.Place; place != nil && !w.inFlight(reader.ID) {
				if from = place.From; reader.Announce || place.Err(s.ID) != nil {
					return true, nil
				}
			}
			k.readers = append(k.readers, NewReader(&streambed.ReadRequest{
				Start: streambed.After(from), Topics: reader.Topics, Limit: 1, Pinned: true,
			}))
		}
		k.scanned = w
	}
	for _, reader := range k.readers {
		for more := true; more; {
			page, err := reader.Next(view, s)
			if err != nil || len(page.Records) > 0 {
				k.scanned = nil
				// A run that was reset can stand before records that are gone. It must hear of that too.
				if _, gone := errors.AsType[*streambed.TruncatedError](err); gone {
					return true, nil
				}
				return err == nil, err
			}
			more = page.More
		}
	}
	return false, nil
}

// shown is the position that the run has once every wake issued has reached it.
func (w *watch) shown(id streambed.StreamID) streambed.Cursor {
	shown := w.Seen
	if w.Last.Number > w.Acked && w.Last.At.Compare(shown) > 0 {
		shown = w.Last.At
	}
	shown.Stream = id
	return shown
}

// inFlight reports whether a wake that is not yet acknowledged places this reader.
func (w *watch) inFlight(reader int) bool {
	return w.Last.Number > w.Acked && slices.ContainsFunc(w.Last.Places, func(p streambed.Place) bool { return p.Reader == reader })
}

// IssueWake records a wake for where the stream stands. If another process got
// there first, and the request can wait, it returns nil: poll again.
func (s *Stream) IssueWake(tx *Tx, req streambed.WakeRequest) (*streambed.Wake, error) {
	head := s.Head
	if head.Watch == nil || head.Watch.Run != req.Run {
		return nil, notWatching(req.Run)
	}
	w := *head.Watch
	if w.Last.Number > w.Acked && !req.Now {
		return nil, nil
	}
	w.Last = streambed.Wake{Number: max(w.Last.Number, w.Acked) + 1, At: head.Latest(), Base: head.Base, Digest: head.Digest, Lineage: w.Lineage, Lost: w.Lost}
	for _, reader := range w.Readers {
		if reader.Place != nil {
			w.Last.Places = append(w.Last.Places, *reader.Place)
		}
	}
	head.Watch = &w
	s.save(tx, head)
	return &w.Last, nil
}
