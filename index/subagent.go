package index

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/subagent"
	"github.com/streambed/streambed/protocol"
)

// A sub-agent's task is staged and promoted in turn with the owner's, which is what makes cause precede
// effect across a tree of workflows. Its records have a producer, one for each run, so verdicts act on them as on an activity's.

func isOwn(task streambed.Task) bool { return task.Workflow == "" }

// isSubAgentRun reports whether a producer is such a run. Its activities and children write
// for it too, so its failure has a notice even if it has no record of its own.
func isSubAgentRun(producer string) bool {
	run, _, _ := strings.Cut(producer, "/")
	_, workflowID := subagent.Split(producer)
	return producer == subagent.Producer(run, workflowID)
}

// ownSettled is [Head.settled] for a change that no sub-agent's task bears on. Many sub-agents may never all be settled at once.
func (h *Head) ownSettled() error {
	if at := slices.IndexFunc(h.Stages, isOwn); at >= 0 {
		return h.refuseUnsettled(h.Stages[at])
	}
	return nil
}

// admitSubAgent refuses a task whose records could not be read. It must do so at
// the stage, since a promotion cannot refuse what Temporal has accepted.
func (s *Stream) admitSubAgent(view View, task *streambed.Task) error {
	h, name := &s.Head, subagent.Producer(task.Run, task.Workflow)
	p, err := s.producer(view, name)
	if err != nil {
		return err
	}
	if p.Ended != "" {
		return p.refuseEnded(name)
	}
	if h.Closing == h.Generation+1 {
		return fmt.Errorf("%w: %s is closing", streambed.ErrStreamClosed, h.Name)
	}
	for _, earlier := range h.Stages {
		if !isOwn(earlier) {
			continue
		}
		effects, err := h.stagedEffects(view, earlier.ID)
		if err != nil {
			return err
		}
		if effects.Close != "" {
			return fmt.Errorf("%w: task %s may close %s", protocol.ErrEarlierStage, earlier.ID, h.Name)
		}
	}
	return h.admitAppend(view)
}

// BeginClosing refuses sub-agents' further tasks, for a close that their stages have held up. Busy ones could do that for ever.
func (s *Stream) BeginClosing(tx *Tx, generation int64) {
	head := s.Head
	if generation == head.Generation && head.ownSettled() == nil && len(head.Stages) > 0 {
		head.Closing = generation + 1
		s.save(tx, head)
	}
}

// promoteSubAgent applies a sub-agent's task, whose stage is no longer in head.
func (s *Stream) promoteSubAgent(tx *Tx, head *Head, task *streambed.Task, effects *stagedEffects) (protocol.Receipt, error) {
	name := subagent.Producer(task.Run, task.Workflow)
	stored, err := s.producer(tx.View, name)
	if err != nil {
		return protocol.Receipt{}, err
	}
	// Temporal has accepted this task. So it has lost any that were promoted before and are not in this one's History.
	var lost []*receipt
	if effects.LostSince > 0 {
		if lost, err = head.takeReceipts(tx, nil, task.Run, effects.LostSince); err != nil {
			return protocol.Receipt{}, err
		}
	}
	changes := newResolver(s, head, tx)
	if err := changes.apply(effects.Verdicts); err != nil {
		return protocol.Receipt{}, err
	}

	p := *stored
	p.Attempt = max(p.Attempt, 1)
	if len(lost) > 0 {
		head.keepBelow(tx, name, &p, lost[0].From)
	}
	done := receipt{Task: task.ID, Receipt: protocol.Receipt{From: head.End}}
	// The records of a run that was undone since its stage would be superseded at once.
	if len(effects.Entries) > 0 && !p.Void {
		records, _ := head.addRecords(tx, effects.Entries, name, p.Attempt, p.Next)
		p.advance(records)
	}
	done.To = head.End
	put(tx, receiptKey(head.ID, task.Run, task.Started), &done)
	changes.producers[name] = &p
	changes.save()
	return done.Receipt, nil
}

// startInTask resolves a reader's start from the end, as the stream stood at the point in a sub-agent's task where it was opened.
func (h *Head) startInTask(view View, run string, started int64, reader *protocol.RunReader) (streambed.Start, error) {
	start := reader.Start
	done, err := get[receipt](view, h.ID, receiptKey(h.ID, run, started))
	// The view can be ahead of the head.
	if done == nil || done.To > h.End || start.Origin != streambed.FromEnd {
		return start, err
	}
	then := *h
	then.End = min(done.From+int64(max(reader.Published, 0)), done.To)
	then.Indexed, then.IndexedFrom = min(h.Indexed, then.End), min(h.IndexedFrom, then.End)
	from := h.at(then.End)
	if start.N > 0 && then.End > h.Base {
		from, err = then.last(view, start.N, newFilter(reader.Topics), nil)
	}
	start.Origin, start.N = streambed.FromOffset, from.Offset
	return start, err
}
