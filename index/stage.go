package index

import (
	"fmt"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

type stagedEffects struct {
	protocol.Effects
	// Replaces is only in a stage of format 1, where a run began with its first promotion.
	Replaces *protocol.Replacement `json:"replaces,omitempty"`
	// Parts counts the segments that hold the entries.
	Parts int `json:"parts,omitempty"`
	// LostSince is the Since of a sub-agent's task, which its promotion needs.
	LostSince int64 `json:"lostSince,omitempty"`
}

// A receipt is kept by run and started event, where History accepts one task at
// most. It is what stops a late copy of a Stage call from publishing twice.
type receipt struct {
	Task string `json:"task"`
	protocol.Receipt
	Undo *undo `json:"undo,omitempty"`
}

func (h *Head) staged(task string) int {
	return slices.IndexFunc(h.Stages, func(t streambed.Task) bool { return t.ID == task })
}

// receipt returns nil unless this very task was promoted.
func (h *Head) receipt(view View, task *streambed.Task) (*receipt, error) {
	r, err := get[receipt](view, h.ID, receiptKey(h.ID, task.Run, task.Started))
	if r == nil || r.Task != task.ID {
		return nil, err
	}
	return r, nil
}

// Stage stages a task whose effects have passed their Validate.
func (s *Stream) Stage(tx *Tx, task streambed.Task, effects protocol.Effects) error {
	head := s.Head
	if err := effects.Close.Validate(); err != nil {
		return err
	}
	if done, err := head.receipt(tx.View, &task); done != nil || err != nil || head.staged(task.ID) >= 0 {
		return err
	}
	staged := stagedEffects{Effects: effects}
	var refusal error
	if isOwn(task) {
		refusal = head.admitOwn(tx.View, task.Run, &effects)
	} else {
		refusal, staged.LostSince = s.admitSubAgent(tx.View, &task), effects.Since
	}
	if refusal != nil {
		return refusal
	}
	for rest := number(nil, effects.Entries, streambed.Record{Time: tx.Now}); len(rest) > 0; {
		n := segment.Fit(rest)
		staged.Parts++
		tx.set(stageKey(head.ID, task.ID, staged.Parts), segment.Append(nil, head.ID, segment.Sum{}, rest[:n], segment.Fast))
		rest = rest[n:]
	}
	put(tx, stageKey(head.ID, task.ID, 0), &staged)
	task.Staged, task.Token = tx.Now.UTC().Round(0), slices.Clone(task.Token)
	head.Stages = append(slices.Clip(head.Stages), task)
	s.save(tx, head)
	return nil
}

func (h *Head) admitOwn(view View, run string, effects *protocol.Effects) error {
	if err := h.admitTask(view, run, effects.Since); err != nil {
		return err
	}
	if effects.Watch != nil {
		if err := h.checkCursor(view, effects.Watch.Seen, shownToRun); err != nil {
			return err
		}
	}
	return h.admitImport(view, run, effects.Import)
}

// Promote applies a staged task.
func (s *Stream) Promote(tx *Tx, task streambed.Task) (protocol.Receipt, error) {
	head := s.Head
	switch at := head.staged(task.ID); {
	case at > 0:
		return protocol.Receipt{}, fmt.Errorf("%w: task %s waits for task %s", protocol.ErrEarlierStage, task.ID, head.Stages[0].ID)
	case at < 0:
		done, err := head.receipt(tx.View, &task)
		if done != nil {
			return done.Receipt, nil
		}
		if err == nil {
			err = fmt.Errorf("%w: %s", protocol.ErrNoStage, task.ID)
		}
		return protocol.Receipt{}, err
	}
	task = head.Stages[0]
	effects, err := head.unstage(tx, 0)
	if err != nil {
		return protocol.Receipt{}, err
	}
	if effects.Entries, err = head.stagedEntries(tx.View, task.ID, effects.Parts); err != nil {
		return protocol.Receipt{}, err
	}
	if effects.Watch != nil && slices.ContainsFunc(effects.Watch.Readers, func(r protocol.RunReader) bool {
		return r.Published < 0 || r.Published > len(effects.Entries)
	}) {
		return protocol.Receipt{}, head.corrupt(0, 0, fmt.Errorf("the stage of task %s: %w", task.ID, errImpossible))
	}

	head.enterEpoch(tx)
	if !isOwn(task) {
		return s.promoteSubAgent(tx, &head, &task, effects)
	}
	head.beginImport(tx, effects.Import)
	done := receipt{Task: task.ID, Receipt: protocol.Receipt{From: head.End}}
	if err := head.applyRun(tx, task.Run, effects); err != nil {
		return protocol.Receipt{}, err
	}
	verdicts := newResolver(s, &head, tx)
	if err := verdicts.apply(effects.Verdicts); err != nil {
		return protocol.Receipt{}, err
	}
	head.publish(tx, effects)
	head.noteTask(tx, &task)
	done.To, done.Undo = head.End, undoOf(&s.Head, &head, effects)
	put(tx, receiptKey(head.ID, task.Run, task.Started), &done)
	verdicts.save()
	return done.Receipt, nil
}

// applyRun makes a task's effects on its run and readers. It comes before the verdicts' notices and the records, since the view cannot see those.
func (h *Head) applyRun(tx *Tx, run string, effects *stagedEffects) error {
	if h.Live == nil || h.Live.ID != run {
		if err := h.beginRun(tx, run, effects.Replaces); err != nil {
			return err
		}
	}
	// Before the watch is replaced, which forgets readers that have closed.
	carried, err := h.carry(tx, run, effects.Carry)
	if err != nil {
		return err
	}
	if effects.Watch != nil {
		if err := h.setWatch(tx, run, effects.Watch, effects.Entries); err != nil {
			return err
		}
	}
	h.handover = carried
	h.releaseHold()
	if effects.OtherWatch != nil {
		h.setOtherWatch(run, effects.OtherWatch)
	}
	if effects.Listening != nil {
		h.setListening(run, *effects.Listening)
	}
	return nil
}

// publish makes a task's effects on the log.
func (h *Head) publish(tx *Tx, effects *stagedEffects) {
	if effects.Policy != nil {
		h.Policy = *effects.Policy
		h.keepLast()
	}
	h.addRecords(tx, effects.Entries, "", h.Replaced+1, h.Published)
	h.Published += int64(len(effects.Entries))
	h.truncate(effects.Truncate)
	if h.Closed == "" && effects.Close != "" {
		h.close(tx, effects.Close)
	} else if effects.EndsRun || h.Closed != "" {
		h.endRun(tx)
	}
}

// Drop forgets a staged task.
func (s *Stream) Drop(tx *Tx, task streambed.Task) error {
	head := s.Head
	at := head.staged(task.ID)
	if at < 0 {
		return nil
	}
	if _, err := head.unstage(tx, at); err != nil {
		return err
	}
	s.save(tx, head)
	return nil
}

// unstage removes a stage and returns its effects, without their entries.
func (h *Head) unstage(tx *Tx, at int) (*stagedEffects, error) {
	task := h.Stages[at].ID
	effects, err := h.stagedEffects(tx.View, task)
	if err != nil {
		return nil, err
	}
	// Key by key: a range deletion for every task would slow every reader.
	for part := range effects.Parts + 1 {
		tx.delete(stageKey(h.ID, task, part))
	}
	h.Stages = slices.Delete(slices.Clone(h.Stages), at, at+1)
	return effects, nil
}

func (h *Head) stagedEffects(view View, task string) (*stagedEffects, error) {
	effects, err := get[stagedEffects](view, h.ID, stageKey(h.ID, task, 0))
	if effects == nil && err == nil {
		err = h.corrupt(0, 0, fmt.Errorf("the stage of task %s is missing", task))
	}
	return effects, err
}

func (h *Head) stagedEntries(view View, task string, parts int) (entries []streambed.Entry, err error) {
	var records []streambed.Record
	for part := 1; part <= parts; part++ {
		data, err := view.Get(stageKey(h.ID, task, part))
		if err != nil {
			return nil, err
		}
		seg, err := segment.Open(h.ID, data)
		if err == nil {
			records, err = seg.Decode(records[:0])
		}
		if err != nil {
			return nil, h.corrupt(0, 0, fmt.Errorf("the stage of task %s: %w", task, err))
		}
		for i := range records {
			entries = append(entries, records[i].Entry)
		}
	}
	return entries, nil
}
