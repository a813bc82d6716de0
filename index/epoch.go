package index

import (
	"cmp"
	"errors"
	"fmt"
	"sort"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A stream's records and notices are divided into epochs, one for each time that a store
// which has newly started wrote to it. A cursor has the epoch of whatever is just before it.
//
// The head has the present epoch, so a reader that keeps up looks nothing up. Each earlier
// one is a key, by the cursor at which it ended. Those keys outlive truncation, since a
// cursor from a lost future must be told so even when its offset is long gone.

// An endedEpoch is the value of such a key. The cursor has the epoch.
type endedEpoch struct {
	At streambed.Cursor `json:"at"`
}

// NewEpoch makes an epoch of 64 bits that no earlier start of the store has had.
func NewEpoch(bits uint64) streambed.Epoch {
	return max(streambed.Epoch(bits), streambed.FirstEpoch+1)
}

// enterEpoch ends the head's epoch if the store has started since. It comes before anything is added to the stream.
func (h *Head) enterEpoch(tx *Tx) {
	if h.Epoch == tx.Epoch {
		return
	}
	latest := h.Latest()
	if latest.Compare(h.EpochFrom) > 0 {
		put(tx, epochKey(latest), &endedEpoch{At: latest})
		h.EpochFrom = latest
	}
	h.Epoch, tx.newEpoch = tx.Epoch, true
	h.noteRestart(tx, false)
}

// presentEpoch is the first in a stream that has not been written to since format 1.
func (h *Head) presentEpoch() streambed.Epoch { return cmp.Or(h.Epoch, streambed.FirstEpoch) }

// at returns the cursor before the notices at an offset. It has no epoch if only [epochs] can tell which.
func (h *Head) at(offset int64) streambed.Cursor {
	c := streambed.Cursor{Stream: h.ID, Offset: offset}
	c.Epoch = h.epochOf(c)
	return c
}

// epochOf returns 0 for a cursor whose epoch is not in the head.
func (h *Head) epochOf(c streambed.Cursor) streambed.Epoch {
	switch order := c.Compare(h.EpochFrom); {
	case order > 0:
		return h.presentEpoch()
	case c.IsStart():
		return streambed.FirstEpoch
	case order == 0:
		return h.EpochFrom.Epoch
	}
	return 0
}

// epochs finds the epochs of one stream's cursors. It reads a key for each earlier epoch that it is asked about.
type epochs struct {
	head *Head
	view View
	// All the cursors from asked up to end have the epoch of end.
	asked, end streambed.Cursor
}

func (h *Head) epochs(view View) epochs { return epochs{head: h, view: view} }

// label returns a cursor with the epoch that the stream has there.
func (e *epochs) label(c streambed.Cursor) (streambed.Cursor, error) {
	h := e.head
	if c.Epoch = h.epochOf(c); c.Epoch != 0 {
		return c, nil
	}
	if c.Compare(e.asked) < 0 || c.Compare(e.end) > 0 {
		// The last to end is in the head, and its key may be among this operation's own writes.
		end := h.EpochFrom
		err := scan(e.view, h.ID, epochKey(c), epochKey(end), func(ended *endedEpoch) bool {
			end = ended.At
			return false
		})
		if err == nil && end.Compare(c) < 0 {
			err = h.corrupt(0, 0, errors.New("an epoch is under another's key"))
		}
		if err != nil {
			return c, err
		}
		e.asked, e.end = c, end
	}
	c.Epoch = e.end.Epoch
	return c, nil
}

// labelRecords gives their epochs to records that are in order.
func (e *epochs) labelRecords(records []streambed.Record) error {
	for len(records) > 0 {
		first, err := e.label(records[0].Cursor(e.head.ID))
		if err != nil {
			return err
		}
		n := len(records)
		if first.Compare(e.head.EpochFrom) <= 0 {
			end := e.end
			if first.Compare(end) > 0 {
				end = first
			}
			n = sort.Search(n, func(i int) bool { return records[i].Cursor(e.head.ID).Compare(end) > 0 })
		}
		for i := range records[:n] {
			records[i].Epoch = first.Epoch
		}
		records = records[n:]
	}
	return nil
}

// rolledBack reports whether a cursor of this stream is from a future that the store has lost.
func (e *epochs) rolledBack(c streambed.Cursor) (bool, error) {
	if c.Epoch == 0 || c.Stream != e.head.ID {
		return false, nil
	}
	// A cursor is given out only once it is durable, so the store has once been that far.
	if c.Compare(e.head.Latest()) > 0 {
		return true, nil
	}
	found, err := e.label(c)
	return err == nil && found.Epoch != c.Epoch, err
}

// locate completes a place: it checks the epoch of a cursor that has one, and gives one to any other.
func (e *epochs) locate(place protocol.Place) (_ protocol.Place, err error) {
	switch from := place.From; {
	case from.Epoch != 0:
		place.RolledBack, err = e.rolledBack(from)
	case from.Stream == e.head.ID && from.Offset <= place.End:
		place.From, err = e.label(from)
	}
	return place, err
}

// These say, in an error, which records are lost.
const (
	shownToRun        = "some that the run has been shown"
	writtenByProducer = "some that this producer wrote"
)

// checkCursor refuses a cursor from a future that the store has lost.
func (h *Head) checkCursor(view View, c streambed.Cursor, whose string) error {
	e := h.epochs(view)
	lost, err := e.rolledBack(c)
	if lost {
		return fmt.Errorf("%w: %s up to offset %d", streambed.ErrRolledBack, whose, c.Offset)
	}
	return err
}
