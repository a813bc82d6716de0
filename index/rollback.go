package index

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// Temporal can lose its recent past, in a failover or a restore. The head's Progress says how much of History the
// stream rests on, so that the provider can notice. This file keeps that, and undoes the tasks that were lost.

// An undo is what a task that truncated, or set a policy, found there.
type undo struct {
	// Base is the base before the task, and Raised the base after it.
	Base   int64             `json:"base,omitempty"`
	Raised int64             `json:"raised,omitempty"`
	Policy *streambed.Policy `json:"policy,omitempty"`
}

// undoOf returns nil for a task that left the base and the policy alone.
func undoOf(before, after *Head, effects *stagedEffects) *undo {
	if effects.Truncate == 0 && effects.Policy == nil {
		return nil
	}
	u := &undo{Base: before.Base, Raised: after.Base}
	if effects.Policy != nil {
		u.Policy = new(before.Policy)
	}
	return u
}

// noteRun makes a run the one that the stream's progress is in.
func (h *Head) noteRun(tx *Tx, run string) {
	// A comparison after a restart goes back to the progress that the store had then.
	h.enterEpoch(tx)
	if h.Progress.Run != run {
		h.Progress = streambed.Progress{Run: run}
	}
	h.Progress.Changed = tx.Now.UnixMicro()
}

func (h *Head) noteTask(tx *Tx, task *streambed.Task) {
	h.noteRun(tx, task.Run)
	h.Progress.Task, h.Progress.Started = task.ID, task.Started
}

// noteEvent takes the time of the event that scheduled or decided some work.
func (h *Head) noteEvent(tx *Tx, entry *protocol.Work, at int64) {
	// A chain's first run has no beginning, so its work can be the first that the stream hears of it.
	current := cmp.Or(h.Progress.Run, h.Name.Run)
	if entry.Workflow == "" || entry.Run != current {
		return
	}
	h.noteRun(tx, current)
	if !entry.Local && !entry.Tasks && !entry.Reads {
		h.Progress.Event = max(h.Progress.Event, at)
	}
}

// admitTask refuses a task that has not seen all that the stream has. See [protocol.Effects.Since].
func (h *Head) admitTask(view View, id string, since int64) error {
	p := h.Progress
	if since == 0 || p.Run == "" {
		return nil
	}
	ahead := p.Started >= since || h.Closed != ""
	if p.Run != id {
		ended, err := get[run](view, h.ID, runKey(h.ID, id))
		if err != nil {
			return err
		}
		ahead = ended != nil || id == h.Name.Run
	}
	if ahead {
		return fmt.Errorf("%w: %s has gone on past this task of run %s; either the task is out of date, or Temporal has gone back in time",
			protocol.ErrMoved, h.Name, id)
	}
	return nil
}

// RollBack implements [protocol.OwnerStore.RollBack], for a request that has passed its Validate.
func (s *Stream) RollBack(tx *Tx, req *protocol.Rollback) error {
	head := s.Head
	if err := cmp.Or(head.settled(), head.atGeneration(req.Generation)); err != nil {
		return err
	}
	if head.Progress != req.From {
		return fmt.Errorf("%w: %s has made progress since it was described", protocol.ErrMoved, head.Name)
	}
	kept, lost, err := head.findLost(tx, req.To)
	if err != nil {
		return err
	}
	if err := head.undoTruncations(tx.View, lost); err != nil {
		return err
	}
	if len(lost) > 0 || req.To.Run != req.From.Run || head.Closed != "" {
		head.resume(tx, kept)
	}
	verdicts := newResolver(s, &head, tx)
	if err := verdicts.apply(req.Verdicts); err != nil {
		return err
	}
	if at := slices.IndexFunc(lost, func(r *receipt) bool { return r.From < r.To }); at >= 0 {
		head.supersedeOwn(tx, lost[at].From)
	}
	head.Generation++
	head.Progress = req.To
	head.Progress.Changed = tx.Now.UnixMicro()
	verdicts.save()
	return nil
}

// findLost returns the run that goes on, and the receipts of the tasks after the given progress, in order. It deletes those.
func (h *Head) findLost(tx *Tx, to streambed.Progress) (kept run, lost []*receipt, err error) {
	var runs []*run
	ended := under(streamKey(h.ID, tagRun))
	err = scan(tx.View, h.ID, ended.Lo, ended.Hi, func(r *run) bool {
		// A run that has begun again still has the record of its earlier end.
		if h.Live == nil || h.Live.ID != r.ID {
			runs = append(runs, r)
		}
		return true
	})
	if err != nil {
		return kept, nil, err
	}
	slices.SortFunc(runs, func(a, b *run) int { return cmp.Or(a.Ended.Compare(b.Ended), cmp.Compare(a.To, b.To)) })
	if h.Live != nil {
		runs = append(runs, h.Live)
	}
	// A run with no record came before all that have one.
	at := slices.IndexFunc(runs, func(r *run) bool { return r.ID == to.Run })
	kept.ID = to.Run
	if at >= 0 {
		kept = *runs[at]
	}
	lost, err = h.takeReceipts(tx, nil, to.Run, to.Started+1)
	for i := at + 1; i < len(runs) && err == nil && to.Run != h.Progress.Run; i++ {
		lost, err = h.takeReceipts(tx, lost, runs[i].ID, 0)
	}
	return kept, lost, err
}

// takeReceipts adds to taken those of a run's tasks that started at or after an event, and deletes them.
func (h *Head) takeReceipts(tx *Tx, taken []*receipt, run string, since int64) ([]*receipt, error) {
	lo, hi, before := receiptKey(h.ID, run, since), prefixEnd(receiptsKey(h.ID, run)), len(taken)
	err := scan(tx.View, h.ID, lo, hi, func(r *receipt) bool {
		taken = append(taken, r)
		return true
	})
	if len(taken) > before {
		tx.deleteRange(lo, hi)
	}
	return taken, err
}

// undoTruncations puts back the policy, and lowers the base as far as its records are still on disk.
// A truncation from outside the workflow stays, with all those before it.
func (h *Head) undoTruncations(view View, lost []*receipt) error {
	base := h.Base
	for _, r := range slices.Backward(lost) {
		switch u := r.Undo; {
		case u == nil:
		case u.Policy != nil:
			h.Policy, base = *u.Policy, min(base, u.Base)
		case u.Raised == base:
			base = u.Base
		}
	}
	if base >= h.Base {
		return nil
	}
	onDisk, err := h.lastHoleEnd(view)
	h.Base, h.BaseBytes, h.Oldest = max(base, onDisk), 0, 0
	h.keepLast()
	h.voidPlans()
	return err
}

// resume makes a run live again. What it had said of its readers and channels is lost, so it must say that again.
func (h *Head) resume(tx *Tx, kept run) {
	h.endRun(tx)
	h.Live = &kept
	h.Live.To, h.Live.Ended = 0, time.Time{}
	h.handover, h.Taken = kept.handover, nil
	h.Restated++
	if h.Closed != "" {
		h.reopen(tx)
	}
}
