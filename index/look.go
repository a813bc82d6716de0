package index

import (
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

// Look answers a request that has passed its Validate, without writing. If the
// view is not safe, as from reclaim, it must not be used: [Stream.Look] gives one that is.
func (h *Head) Look(keys View, req *protocol.LookRequest) (view protocol.View, safe bool, err error) {
	view, floor, err := h.look(keys, req)
	// A reclaim that is newer than this head can make a resumed reader seem overtaken.
	overtaken := slices.ContainsFunc(view.Places, func(p protocol.Place) bool { return p.From.Offset < p.Base })
	if err != nil || overtaken {
		return view, false, err
	}
	if isOwnLook(req) {
		return view, h.keeps(req.Run, floor), nil
	}
	pinned, err := h.otherPin(keys, req.Run)
	return view, pinned.keeps(floor), err
}

// Look answers a request that has passed its Validate, and holds what the view lets the run read.
func (s *Stream) Look(tx *Tx, req *protocol.LookRequest) (protocol.View, error) {
	head := s.Head
	view, floor, err := head.look(tx.View, req)
	if err == nil && !isOwnLook(req) {
		return view, s.pinForOther(tx, req, floor)
	}
	if err != nil || head.keeps(req.Run, floor) {
		return view, err
	}
	if floor < head.reclaimable() {
		head.voidPlans()
	}
	head.Held = &floor
	s.save(tx, head)
	return view, nil
}

func isOwnLook(req *protocol.LookRequest) bool { return req.Home == streambed.StreamID{} }

// admitLook refuses a look that could miss a task which came before its own.
func (h *Head) admitLook(req *protocol.LookRequest) error {
	switch {
	case !req.Settled:
		return h.settled()
	case isOwnLook(req):
		return h.ownSettled()
	}
	return nil
}

// look returns the view, and the lowest offset that it lets the run read.
func (h *Head) look(keys View, req *protocol.LookRequest) (view protocol.View, floor int64, err error) {
	if err := h.admitLook(req); err != nil {
		return view, 0, err
	}
	if isOwnLook(req) {
		if err := h.admitTask(keys, req.Run, req.Since); err != nil {
			return view, 0, err
		}
	}
	if err := h.checkCursor(keys, req.Seen, shownToRun); err != nil {
		return view, 0, err
	}
	view = protocol.View{At: h.Latest(), Base: h.Base, Digest: h.Digest}
	// A replay checks the digest against the last record, even if no reader is placed before it.
	floor = max(h.Base, h.End-1)
	placer := h.newPlacer(keys, req.Run)
	if !isOwnLook(req) {
		view.Closed = h.Closed != ""
		// The places and cursors that this stream keeps are for its own runs' readers.
		placer.stored, placer.carried = nil, cursors{}
	}
	for _, reader := range req.Readers {
		if reader.Deferred && !isOwnLook(req) && req.Since > 0 {
			if reader.Start, err = h.startInTask(keys, req.Run, req.Since, &reader); err != nil {
				return view, 0, err
			}
		} else if reader.Deferred && placer.stored[reader.ID] == nil {
			continue
		}
		place, err := placer.place(&reader, nil)
		if err != nil {
			return view, 0, err
		}
		view.Places = append(view.Places, place)
		if from, reads := place.Floor(h.ID, reader.Start.Skip); reads {
			floor = min(floor, from)
		}
	}
	if req.Reading {
		floor = min(floor, req.Seen.Offset)
		view.Lost, err = h.lost(keys, req.Seen.Offset)
	}
	return view, floor, err
}

// keeps reports whether all from floor on is safe from reclaim until the run's next promotion.
// Another run's watch does not count, since it can end before that.
func (h *Head) keeps(run string, floor int64) bool {
	return (h.isWatching(run) && h.Watch.Floor <= floor) || (h.Held != nil && *h.Held <= floor)
}

// releaseHold is part of every promotion, whose watch pins what its task has read, and of a close, after which no task commits.
func (h *Head) releaseHold() {
	before := h.reclaimable()
	h.Held = nil
	if h.reclaimable() > before {
		h.ReclaimsAsked++
	}
}

// lost returns the range from the first reclaimed record at or after an offset up to
// the base. Only a reset run has readers that stand before such a record.
func (h *Head) lost(keys View, from int64) (protocol.Range, error) {
	if from >= h.Base {
		return protocol.Range{}, nil
	}
	err := h.cover(keys, from, Ascending, func(seg *segment.Segment) (bool, error) { return seg.End < h.Base, nil })
	if hole, ok := errors.AsType[*streambed.TruncatedError](err); ok {
		return protocol.Range{From: hole.Offset, To: h.Base}, nil
	}
	return protocol.Range{}, err
}
