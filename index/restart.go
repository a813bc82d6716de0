package index

import (
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A store that has started again may have been restored, and then a workflow's stream may lack tasks
// that History has. The store cannot tell. So it has each open one compared with History, once it is used.

const comparisonRetry = 30 * time.Second

// noteRestart is part of entering an epoch. IsNew says that the stream is being made.
func (h *Head) noteRestart(tx *Tx, isNew bool) {
	switch {
	case h.Name.Owner != streambed.OwnerWorkflow || h.Name.Channel != "":
	case h.Restart.Epoch != 0:
		// The comparison that was due has not been made, so this one starts from the same task.
		h.Restart.Epoch, h.Restart.New = tx.Epoch, false
		h.reviewBy(tx.Now)
	case h.Closed == "":
		h.Restart = streambed.Restart{Epoch: tx.Epoch, Run: h.Progress.Run, Started: h.Progress.Started, New: isNew}
		h.reviewBy(tx.Now)
	}
}

// noteComparison applies what a review has found in History.
func (h *Head) noteComparison(tx *Tx, review *protocol.Review) {
	h.enterEpoch(tx)
	if review.Lost > h.LostUntil {
		h.LostUntil = review.Lost
		h.addNotice(tx, notice{Gap: true})
	}
	if review.Compared == h.Restart.Epoch {
		h.Restart = streambed.Restart{}
	}
	// The review may have failed, or have begun before the restart was noted. A stream that awaits its owner has no History yet.
	if h.Restart.Epoch != 0 && !h.Restart.New && h.Name.Run != "" {
		h.reviewBy(tx.Now.Add(comparisonRetry))
	}
}

func (h *Head) reviewBy(t time.Time) { h.ReviewAt = min(h.ReviewAt, t.UnixMilli()) }

// noteUse enters the store's epoch, so that whoever is about to use a workflow's stream finds its Restart.
func (s *Stream) noteUse(tx *Tx) {
	if h := &s.Head; h.Epoch != tx.Epoch && h.Name.Owner == streambed.OwnerWorkflow && h.Closed == "" {
		s.save(tx, s.Head)
	}
}
