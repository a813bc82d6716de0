package index

import (
	"cmp"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A run is one workflow run's part of the stream. It is kept in the head while it is live, and then under its own key.
type run struct {
	protocol.Run
	// Origin is where the records of its History begin: its own From, or that of the run that it was reset from.
	Origin int64 `json:"origin,omitempty"`
	// The handover is what it began with, for a run that replaces it to begin with too.
	handover
}

// BeginRun implements [protocol.OwnerStore.BeginRun], for a replacement that has passed its Validate.
func (s *Stream) BeginRun(tx *Tx, generation int64, run string, replaces *protocol.Replacement) error {
	head := s.Head
	if head.Live != nil && head.Live.ID == run {
		return nil
	}
	if err := cmp.Or(head.ownSettled(), head.atGeneration(generation)); err != nil {
		return err
	}
	if err := head.beginRun(tx, run, replaces); err != nil {
		return err
	}
	// A closed stream has no live run.
	if head.Closed != "" {
		head.endRun(tx)
	}
	s.save(tx, head)
	return nil
}

// beginRun ends the live run, if any, and makes another live.
func (h *Head) beginRun(tx *Tx, id string, replaces *protocol.Replacement) error {
	// A run that a close ended goes on if its workflow does.
	next, err := get[run](tx.View, h.ID, runKey(h.ID, id))
	if err != nil {
		return err
	}
	// A run replaces another only when it first begins. A second notice would supersede its own records.
	var old *run
	if replaces != nil && next == nil {
		if old, err = h.replaced(tx, replaces); err != nil {
			return err
		}
	}
	h.endRun(tx)
	h.Generation++
	h.Restated++
	if next == nil {
		next = &run{Run: protocol.Run{ID: id, From: h.RunFrom}, Origin: h.RunFrom, handover: h.handover}
	}
	next.To, next.Ended = 0, time.Time{}
	h.Live = next
	if old != nil && h.Closed != "" {
		h.reopen(tx)
		// No restart is noted on a closed stream, and the new run may have begun before one.
		h.noteRestart(tx, false)
	}
	h.noteRun(tx, id)
	if old == nil {
		return nil
	}
	from := old.Origin
	if replaces.Reset {
		next.ResetFrom, next.Origin = old.ID, old.Origin
		// What was handed on may be from after the point of the reset. To be told twice does no harm.
		h.Taken = nil
		if kept, err := h.keptReceipt(tx.View, old, replaces.Kept); err != nil {
			return err
		} else if kept != nil {
			from = kept.To
		}
	}
	next.handover, h.handover = old.handover, old.handover
	h.supersedeOwn(tx, from)
	return nil
}

// supersedeOwn takes back the workflow's own records from an offset on.
func (h *Head) supersedeOwn(tx *Tx, from int64) {
	h.Replaced, h.Published = h.Replaced+1, 0
	h.addNotice(tx, notice{Attempt: h.Replaced + 1, From: from})
}

// replaced returns the run that is being replaced. One that promoted no task has no record yet.
func (h *Head) replaced(tx *Tx, replaces *protocol.Replacement) (*run, error) {
	if h.Live != nil && h.Live.ID == replaces.Run {
		return h.Live, nil
	}
	old, err := get[run](tx.View, h.ID, runKey(h.ID, replaces.Run))
	switch {
	case old != nil || err != nil:
		return old, err
	case replaces.Continued:
		// A run's last task is staged if there is a stream, so this one came before the stream did.
		return &run{Run: protocol.Run{ID: replaces.Run}}, nil
	}
	h.endRun(tx)
	h.Live = &run{Run: protocol.Run{ID: replaces.Run, From: h.RunFrom}, Origin: h.RunFrom, handover: h.handover}
	return h.Live, nil
}

// keptReceipt finds a task's receipt under the run that a reset copied it from, or under that run's own source.
// If a restore has lost that task, it finds the last one before it.
func (h *Head) keptReceipt(view View, source *run, kept streambed.Task) (nearest *receipt, _ error) {
	for seen := map[string]bool{}; kept.ID != "" && source != nil && !seen[source.ID]; {
		seen[source.ID] = true
		done, err := h.lastReceipt(view, source.ID, kept.Started)
		if err != nil || (done != nil && done.Task == kept.ID) {
			return done, err
		}
		nearest = cmp.Or(nearest, done)
		if source.ResetFrom == "" {
			break
		}
		if source, err = get[run](view, h.ID, runKey(h.ID, source.ResetFrom)); err != nil {
			return nil, err
		}
	}
	return nearest, nil
}

// lastReceipt returns that of a run's last task to start by an event, if any.
func (h *Head) lastReceipt(view View, run string, started int64) (last *receipt, err error) {
	err = view.Scan(receiptsKey(h.ID, run), receiptKey(h.ID, run, started+1), Descending, func(_, data []byte) (_ bool, err error) {
		last, err = parse[receipt](h.ID, data)
		return false, err
	})
	return last, err
}

// endRun ends the live run, if any, with its watches and its listening.
func (h *Head) endRun(tx *Tx) {
	h.endWatch(tx)
	h.endListening(tx)
	h.OtherWatch = nil
	if h.Live == nil {
		return
	}
	ended := *h.Live
	ended.To, ended.Ended = h.End, tx.Now.UTC().Round(0)
	put(tx, runKey(h.ID, ended.ID), &ended)
	h.Live, h.RunFrom = nil, h.End
	h.Restated++
}

// Runs implements [protocol.OwnerStore.Runs].
func (h *Head) Runs(view View, from string, limit int) (runs []protocol.Run, err error) {
	if limit < 1 {
		return nil, nil
	}
	err = scan(view, h.ID, runKey(h.ID, from), prefixEnd(streamKey(h.ID, tagRun)), func(r *run) bool {
		// The view can be ahead of the head, and what is ahead is not durable.
		if r.To <= h.RunFrom && (h.Live == nil || h.Live.ID != r.ID) {
			runs = append(runs, r.Run)
		}
		return len(runs) < min(limit, maxListed)
	})
	return runs, err
}
