package index

import (
	"cmp"
	"fmt"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// Close closes the stream, unless it is closed.
func (s *Stream) Close(tx *Tx, outcome streambed.Outcome) error {
	if outcome == "" {
		return fmt.Errorf("%w: a stream closes with an outcome, such as streambed.Completed", streambed.ErrInvalid)
	}
	if err := outcome.Validate(); err != nil {
		return err
	}
	return s.Reconcile(tx, s.Head.Generation, cmp.Or(s.Head.Closed, outcome))
}

// Reconcile implements [protocol.OwnerStore.Reconcile].
func (s *Stream) Reconcile(tx *Tx, generation int64, outcome streambed.Outcome) error {
	head := s.Head
	if err := cmp.Or(outcome.Validate(), head.settled()); err != nil {
		return err
	}
	switch {
	case outcome == head.Closed:
		return nil
	case generation != head.Generation:
		return head.atGeneration(generation)
	case outcome == "":
		head.reopen(tx)
	default:
		head.close(tx, outcome)
	}
	s.save(tx, head)
	return nil
}

func (h *Head) close(tx *Tx, outcome streambed.Outcome) {
	h.endRun(tx)
	h.releaseHold()
	h.Closed, h.ClosedAt = outcome, tx.Now.UnixMilli()
	h.Generation++
	h.reviewNow(tx)
}

func (h *Head) reopen(tx *Tx) {
	h.Closed, h.ClosedAt = "", 0
	h.Generation++
	h.reviewNow(tx)
}

func (h *Head) settled() error {
	if len(h.Stages) > 0 {
		return h.refuseUnsettled(h.Stages[0])
	}
	return nil
}

func (h *Head) refuseUnsettled(task streambed.Task) error {
	return fmt.Errorf("%w: settle task %s of %s first", protocol.ErrEarlierStage, task.ID, h.Name)
}

func (h *Head) atGeneration(generation int64) error {
	if generation != h.Generation {
		return fmt.Errorf("%w: %s is at generation %d, not %d", protocol.ErrMoved, h.Name, h.Generation, generation)
	}
	return nil
}

func (h *Head) refuseClosed() error {
	return fmt.Errorf("%w: %s is %s", streambed.ErrStreamClosed, h.Name, h.Closed)
}
