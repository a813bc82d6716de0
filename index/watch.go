package index

import (
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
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
	// WakeAtBase is the run's word too.
	WakeAtBase int64  `json:"wakeAtBase,omitempty"`
	Lineage    string `json:"lineage,omitempty"`
	// Lost goes in every wake until the run has been shown past it.
	Lost streambed.Range `json:"lost,omitzero"`
}

type watchedReader struct {
	ID     int      `json:"id"`
	Topics []string `json:"topics,omitempty"`
	// Place is kept until the run says that it knows it.
	Place    *streambed.Place `json:"place,omitempty"`
	Announce bool             `json:"announce,omitempty"`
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
	w.Acked, w.Seen, w.WakeAtBase = max(w.Acked, stated.Acked), stated.Seen, stated.WakeAtBase
	if !stated.Seen.IsZero() {
		w.Floor = min(w.Floor, stated.Floor)
	}
	if w.Lineage = stated.Lineage; w.Seen.Offset >= w.Lost.To {
		w.Lost = streambed.Range{}
	}
	if h.Watch == nil && slices.ContainsFunc(stated.Readers, func(r streambed.RunReader) bool { return r.Placed }) {
		var err error
		if w.Lost, err = h.lost(tx.View, stated.Seen.Offset); err != nil {
			return err
		}
	}
	known := map[int]*streambed.Place{}
	for _, reader := range w.Readers {
		known[reader.ID] = reader.Place
	}
	w.Readers = make([]watchedReader, len(stated.Readers))
	for i, reader := range stated.Readers {
		w.Readers[i] = watchedReader{ID: reader.ID, Topics: reader.Topics, Announce: reader.Announce}
		if reader.Placed {
			continue
		}
		if w.Readers[i].Place = known[reader.ID]; w.Readers[i].Place != nil {
			continue
		}
		start := reader.Start
		if start.Origin == streambed.FromCarried && len(reader.Topics) > 0 {
			start = streambed.After(h.Carried[reader.Topics[0]])
		}
		place, err := h.place(tx.View, start, newFilter(reader.Topics), entries[:reader.Published])
		if err != nil {
			return err
		}
		place.Reader, w.Readers[i].Place = reader.ID, &place
		if floor, reads := place.Floor(h.ID, reader.Start.Skip); reads {
			w.Floor = min(w.Floor, floor)
		}
	}
	if h.Watch = &w; len(w.Readers) == 0 {
		h.endWatch(tx)
	}
	return nil
}

// lost returns the range from the first reclaimed record at or after an offset up to
// the base. Only a reset run begins to watch with readers that stand below the base.
func (h *Head) lost(view View, from int64) (streambed.Range, error) {
	if from >= h.Base {
		return streambed.Range{}, nil
	}
	err := h.cover(view, from, Ascending, func(seg *segment.Segment) (bool, error) { return seg.End < h.Base, nil })
	if hole, ok := errors.AsType[*streambed.TruncatedError](err); ok {
		return streambed.Range{From: hole.Offset, To: h.Base}, nil
	}
	return streambed.Range{}, err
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

// EndWatch ends the watch and the listening, if they are this run's.
func (s *Stream) EndWatch(tx *Tx, run string) {
	head := s.Head
	if head.Watch != nil && head.Watch.Run == run {
		head.endWatch(tx)
	}
	if head.isListening(run) {
		head.endListening(tx)
	}
	if head.Watch != s.Head.Watch || head.Subscribed != s.Head.Subscribed {
		s.save(tx, head)
	}
}
