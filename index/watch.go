package index

import (
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A watch is what the live run reads, as of its last promoted task. A chain has one live run, so a stream has one watch.
type watch struct {
	Run     string          `json:"run"`
	Readers []watchedReader `json:"readers"`
	// Floor is the lowest offset that the run can read. While the watch lasts, all from there on is pinned.
	Floor int64 `json:"floor"`
	// Last is the newest wake of a run that began under format 1. History may hold it though no task has reported it.
	Last lastWake `json:"last,omitzero"`

	// The rest is as the run stated it.
	Seen       streambed.Cursor `json:"seen,omitzero"`
	WakeAtBase int64            `json:"wakeAtBase,omitempty"`
	Lineage    string           `json:"lineage,omitempty"`
	Pace       time.Duration    `json:"pace,omitempty"`
	Load       int64            `json:"load,omitempty"`
}

type lastWake struct {
	At streambed.Cursor `json:"at"`
}

type watchedReader struct {
	ID     int      `json:"id"`
	Topics []string `json:"topics,omitempty"`
	// Place is kept until the run says that it knows it.
	Place    *protocol.Place `json:"place,omitempty"`
	Announce bool            `json:"announce,omitempty"`
	Idle     bool            `json:"idle,omitempty"`
}

// A pin is the range that a run's History can replay over.
type pin struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// shown returns the furthest offset that the run's History can hold.
func (w *watch) shown() int64 { return max(w.Seen.Offset, w.Last.At.Offset) }

func (h *Head) isWatching(run string) bool { return h.Watch != nil && h.Watch.Run == run }

// storedPlaces returns, by reader, the places that promotions have given and the run does not yet know.
func (h *Head) storedPlaces(run string) map[int]*protocol.Place {
	if !h.isWatching(run) {
		return nil
	}
	places := map[int]*protocol.Place{}
	for _, reader := range h.Watch.Readers {
		places[reader.ID] = reader.Place
	}
	return places
}

// setWatch applies the live run's statement, before the entries of the same task are appended.
func (h *Head) setWatch(tx *Tx, run string, stated *protocol.Watch, entries []streambed.Entry) error {
	w := watch{
		Run: run, Readers: make([]watchedReader, len(stated.Readers)), Floor: h.End + int64(len(entries)),
		Seen: stated.Seen, WakeAtBase: stated.WakeAtBase, Lineage: stated.Lineage, Pace: stated.Pace, Load: stated.Load,
	}
	earlier, err := h.pinned(tx.View, run)
	if err != nil {
		return err
	}
	if earlier != nil {
		w.Floor = earlier.From
		if earlier.To > w.Seen.Offset {
			w.Last.At = h.at(earlier.To)
		}
	}
	if !stated.Seen.IsZero() {
		w.Floor = min(w.Floor, stated.Floor)
	}
	placer := h.newPlacer(tx.View, run)
	for i, reader := range stated.Readers {
		w.Readers[i] = watchedReader{ID: reader.ID, Topics: reader.Topics, Announce: reader.Announce, Idle: reader.Idle}
		if reader.Placed {
			continue
		}
		place, err := placer.place(&reader, entries[:reader.Published])
		if err != nil {
			return err
		}
		w.Readers[i].Place = &place
		if floor, reads := place.Floor(h.ID, reader.Start.Skip); reads {
			w.Floor = min(w.Floor, floor)
		}
	}
	h.Watch = &w
	h.Restated++
	if len(w.Readers) == 0 {
		h.endWatch(tx)
	}
	return nil
}

// pinned returns what a run has pinned so far, by its watch or by one that has ended; or nil. A pin never shrinks.
func (h *Head) pinned(view View, run string) (*pin, error) {
	if h.isWatching(run) {
		return &pin{From: h.Watch.Floor, To: h.Watch.shown()}, nil
	}
	return get[pin](view, h.ID, pinKey(h.ID, run))
}

// endWatch narrows the watch's pin to what the run has been shown.
func (h *Head) endWatch(tx *Tx) {
	w := h.Watch
	if w == nil {
		return
	}
	put(tx, pinKey(h.ID, w.Run), &pin{From: w.Floor, To: w.shown()})
	h.Watch = nil
	h.Restated++
	if h.Base > w.Floor {
		h.ReclaimsAsked++
	}
}
