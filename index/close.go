package index

import (
	"cmp"
	"fmt"

	"github.com/streambed/streambed"
)

// Close closes the stream, unless it is closed.
func (s *Stream) Close(tx *Tx, outcome streambed.Outcome) error {
	if err := validateOutcome(outcome); err != nil {
		return err
	}
	return s.Reconcile(tx, s.Head.Generation, cmp.Or(s.Head.Closed, outcome))
}

// Reconcile implements [streambed.OwnerStore.Reconcile].
func (s *Stream) Reconcile(tx *Tx, generation int64, outcome streambed.Outcome) error {
	head := s.Head
	if err := validateOutcome(cmp.Or(outcome, streambed.Ended)); err != nil {
		return err
	}
	switch {
	case len(head.Stages) > 0:
		return fmt.Errorf("%w: settle task %s of %s first", streambed.ErrEarlierStage, head.Stages[0].ID, head.Name)
	case outcome == head.Closed:
		return nil
	case generation != head.Generation:
		return fmt.Errorf("%w: %s is at generation %d, not %d", streambed.ErrMoved, head.Name, head.Generation, generation)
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
	h.Closed, h.ClosedAt = outcome, tx.Now.UnixMilli()
	h.Generation++
	h.reviewNow(tx)
}

func (h *Head) reopen(tx *Tx) {
	h.Closed, h.ClosedAt = "", 0
	h.Generation++
	h.reviewNow(tx)
}

func validateOutcome(outcome streambed.Outcome) error {
	switch outcome {
	case streambed.Completed, streambed.Failed, streambed.Canceled, streambed.Terminated, streambed.TimedOut, streambed.Ended:
		return nil
	}
	return fmt.Errorf("%w: %.40q is not an outcome, such as streambed.Completed", streambed.ErrInvalid, outcome)
}
