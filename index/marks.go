package index

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// maxListed bounds one call that lists streams.
const maxListed = 1000

// marks enter a stream in store-wide lists, so that finding unfinished work never scans the streams.
type marks struct {
	pending   pendingMark
	compactAt int64
	review    reviewMark
}

type pendingMark struct {
	Staged     bool `json:"staged,omitempty"`
	Watched    bool `json:"watched,omitempty"`
	Subscribed bool `json:"subscribed,omitempty"`
	Callbacks  bool `json:"callbacks,omitempty"`
}

func (h *Head) marks() marks {
	subscribed := h.Subscribed != nil && len(h.Subscribed.Listening.Channels) > 0
	watched := h.Watch != nil || h.OtherWatch != nil
	return marks{pendingMark{Staged: len(h.Stages) > 0, Watched: watched, Subscribed: subscribed, Callbacks: h.Callbacks > 0}, h.CompactAt, h.reviewMark()}
}

func (s *Stream) mark(tx *Tx, now marks) {
	switch key := idKey(spacePending, s.Head.ID); now.pending {
	case s.marks.pending:
	case pendingMark{}:
		tx.delete(key)
	default:
		put(tx, key, &now.pending)
	}
	tx.Rescheduled = s.listCompaction(tx, s.marks.compactAt, now.compactAt)
	if now.review != s.marks.review {
		s.marks.review.unlist(tx, s.Head.ID)
		now.review.list(tx, s.Head.ID)
	}
	s.marks = now
}

// listCompaction moves the stream in that list, and reports whether it is newly listed.
func (s *Stream) listCompaction(tx *Tx, was, at int64) bool {
	if was != at && was != 0 {
		tx.delete(dueKey(compactionList, was, s.Head.ID))
	}
	if was != at && at != 0 {
		tx.set(dueKey(compactionList, at, s.Head.ID), []byte{1})
	}
	return was != at && at != 0
}

// Pending lists streams above after that have a stage, a watcher, a subscription or a callback.
func Pending(view View, after streambed.StreamID) (pending []protocol.Pending, err error) {
	err = view.Scan(justAfter(idKey(spacePending, after)), []byte{spacePending + 1}, Ascending, func(key, data []byte) (bool, error) {
		id, err := parseID(key[1:])
		if err != nil {
			return false, err
		}
		mark, err := parse[pendingMark](id, data)
		if err == nil {
			pending = append(pending, protocol.Pending{Stream: id, Staged: mark.Staged, Watched: mark.Watched, Subscribed: mark.Subscribed, Callbacks: mark.Callbacks})
		}
		return len(pending) < maxListed, err
	})
	return pending, err
}

// Due is a stream's place in a list by time.
type Due struct {
	At time.Time
	ID streambed.StreamID
}

// Compactions lists, from after on, the streams that have work for [Head.PlanCompaction]: those due by now, then the next one.
func Compactions(view View, after Due, now time.Time) ([]Due, error) {
	return listDue(view, compactionList, after, now)
}

func listDue(view View, list dueList, after Due, now time.Time) (listed []Due, err error) {
	lo := justAfter(dueKey(list, max(after.At.UnixMilli(), 0), after.ID))
	err = view.Scan(lo, list.end(), Ascending, func(key, _ []byte) (bool, error) {
		id, err := parseID(key[min(len(key), len(list)+8):])
		if err != nil {
			return false, err
		}
		at := time.UnixMilli(int64(binary.BigEndian.Uint64(key[len(list):])))
		listed = append(listed, Due{At: at, ID: id})
		return len(listed) < maxListed && !at.After(now), nil
	})
	return listed, err
}

func parseID(data []byte) (id streambed.StreamID, err error) {
	if len(data) != len(id) {
		return id, &streambed.CorruptError{Cause: errors.New("a stored stream id has the wrong length")}
	}
	return streambed.StreamID(data), nil
}
