package index

import (
	"fmt"
	"slices"

	"github.com/streambed/streambed"
)

// A watch is the outbox of the run that reads. A chain has one live run, so a stream has one watch.
type watch struct {
	Run     string          `json:"run"`
	Readers []watchedReader `json:"readers"`
	// Acked and Seen are the run's word; Last is the newest wake issued.
	Acked int64            `json:"acked,omitempty"`
	Seen  streambed.Cursor `json:"seen,omitzero"`
	Last  streambed.Wake   `json:"last,omitzero"`
	// Floor is the lowest offset that the run can read. While the watch lasts, all from there on is pinned.
	Floor int64 `json:"floor"`
}

type watchedReader struct {
	ID     int      `json:"id"`
	Topics []string `json:"topics,omitempty"`
	// Place is kept until the run says that it knows it.
	Place *streambed.Place `json:"place,omitempty"`
}

// A pin is the range that a run's History can replay over.
type pin struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// Wakes is the number of the run's newest wake, so that a later watch never reuses one.
	Wakes int64 `json:"wakes,omitempty"`
}

// setWatch applies a run's statement, before the entries of the same task are appended.
func (h *Head) setWatch(tx *Tx, run string, stated *streambed.Watch, entries []streambed.Entry) error {
	w := watch{Run: run, Floor: h.End + int64(len(entries))}
	if h.Watch != nil {
		w = *h.Watch
	} else if old, err := get[pin](tx.View, h.ID, pinKey(h.ID, run)); err != nil {
		return err
	} else if old != nil {
		// Wakes that were on their way when the last watch ended count as handled.
		w.Floor, w.Acked, w.Last = old.From, old.Wakes, streambed.Wake{Number: old.Wakes, At: h.at(old.To)}
	}
	w.Acked, w.Seen = max(w.Acked, stated.Acked), stated.Seen
	if !stated.Seen.IsZero() {
		w.Floor = min(w.Floor, stated.Floor)
	}
	known := map[int]*streambed.Place{}
	for _, reader := range w.Readers {
		known[reader.ID] = reader.Place
	}
	w.Readers = make([]watchedReader, len(stated.Readers))
	for i, reader := range stated.Readers {
		w.Readers[i] = watchedReader{ID: reader.ID, Topics: reader.Topics}
		if reader.Placed {
			continue
		}
		if w.Readers[i].Place = known[reader.ID]; w.Readers[i].Place != nil {
			continue
		}
		place, err := h.place(tx.View, reader.Start, newFilter(reader.Topics), entries[:reader.Published])
		if err != nil {
			return err
		}
		place.Reader, w.Readers[i].Place = reader.ID, &place
		if place.Err(h.ID) == nil {
			w.Floor = min(w.Floor, place.From.Offset)
		}
	}
	if h.Watch = &w; len(w.Readers) == 0 {
		h.endWatch(tx)
	}
	return nil
}

// endWatch narrows the watch's pin to what the run may have been shown.
func (h *Head) endWatch(tx *Tx) {
	w := h.Watch
	if w == nil {
		return
	}
	put(tx, pinKey(h.ID, w.Run), &pin{From: w.Floor, To: max(w.Seen.Offset, w.Last.At.Offset), Wakes: max(w.Acked, w.Last.Number)})
	h.Watch = nil
	if h.Base > w.Floor {
		h.Sweep++
	}
}

// EndWatch ends the watch, if it is this run's.
func (s *Stream) EndWatch(tx *Tx, run string) {
	if head := s.Head; head.Watch != nil && head.Watch.Run == run {
		head.endWatch(tx)
		s.save(tx, head)
	}
}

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
	if w := s.Watch; w != k.scanned {
		k.readers = k.readers[:0]
		for _, reader := range w.Readers {
			from := w.shown(s.ID)
			if place := reader.Place; place != nil && !w.inFlight(reader.ID) {
				if from = place.From; place.Err(s.ID) != nil {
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
	w.Last = streambed.Wake{Number: max(w.Last.Number, w.Acked) + 1, At: head.Latest(), Base: head.Base, Digest: head.Digest}
	for _, reader := range w.Readers {
		if reader.Place != nil {
			w.Last.Places = append(w.Last.Places, *reader.Place)
		}
	}
	head.Watch = &w
	s.save(tx, head)
	return &w.Last, nil
}
