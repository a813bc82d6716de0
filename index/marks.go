package index

import (
	"errors"

	"github.com/streambed/streambed"
)

// maxListed bounds one call that lists streams.
const maxListed = 1000

// marks enter a stream in store-wide lists, so that finding unfinished work never scans the streams.
type marks struct {
	pending pendingMark
	untidy  bool
}

type pendingMark struct {
	Staged  bool `json:"staged,omitempty"`
	Watched bool `json:"watched,omitempty"`
}

func (h *Head) marks() marks {
	return marks{pendingMark{Staged: len(h.Stages) > 0, Watched: h.Watch != nil}, h.untidy()}
}

func (s *Stream) mark(tx *Tx, now marks) {
	switch key := idKey(spacePending, s.Head.ID); now.pending {
	case s.marks.pending:
	case pendingMark{}:
		tx.delete(key)
	default:
		put(tx, key, &now.pending)
	}
	switch key := idKey(spaceUntidy, s.Head.ID); now.untidy {
	case s.marks.untidy:
	case false:
		tx.delete(key)
	default:
		tx.set(key, []byte{1})
		tx.Untidy = true
	}
	s.marks = now
}

// Pending lists streams above after that have a stage or a watcher.
func Pending(view View, after streambed.StreamID) (pending []streambed.Pending, err error) {
	err = scanMarks(view, spacePending, after, func(id streambed.StreamID, data []byte) error {
		mark, err := parse[pendingMark](id, data)
		if err == nil {
			pending = append(pending, streambed.Pending{Stream: id, Staged: mark.Staged, Watched: mark.Watched})
		}
		return err
	})
	return pending, err
}

// Untidy lists streams above after that have work for [Head.PlanTidy].
func Untidy(view View, after streambed.StreamID) (ids []streambed.StreamID, err error) {
	err = scanMarks(view, spaceUntidy, after, func(id streambed.StreamID, _ []byte) error {
		ids = append(ids, id)
		return nil
	})
	return ids, err
}

func scanMarks(view View, space byte, after streambed.StreamID, visit func(streambed.StreamID, []byte) error) error {
	count := 0
	return view.Scan(justAfter(idKey(space, after)), []byte{space + 1}, Ascending, func(key, value []byte) (bool, error) {
		id, err := parseID(key[1:])
		if err != nil {
			return false, err
		}
		count++
		return count < maxListed, visit(id, value)
	})
}

func parseID(data []byte) (id streambed.StreamID, err error) {
	if len(data) != len(id) {
		return id, &streambed.CorruptError{Cause: errors.New("a stored stream id has the wrong length")}
	}
	return streambed.StreamID(data), nil
}
