package index

import (
	"math"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A run that reads another stream than its own pins that stream by its looks. Any number of runs
// can, so their pins have keys of their own and the head only counts them.

// pinReviewDelay is how long after its first such pin a standalone stream is reviewed, for pins whose run's stream has been removed.
const pinReviewDelay = 24 * time.Hour

// An otherPin is the range that the History of another stream's run can replay over.
type otherPin struct {
	pin
	// Live says that the run is still reading, so all that follows To is kept too.
	Live bool `json:"live,omitempty"`
	// Home is the run's own stream.
	Home streambed.StreamID `json:"home"`
}

func (p *otherPin) keeps(floor int64) bool { return p != nil && p.Live && p.From <= floor }

func (p *otherPin) kept() pin {
	if p.Live {
		return pin{From: p.From, To: math.MaxInt64}
	}
	return p.pin
}

// otherPin returns nil if the run has none.
func (h *Head) otherPin(view View, run string) (*otherPin, error) {
	if h.OtherPins == 0 {
		return nil, nil
	}
	return get[otherPin](view, h.ID, otherPinKey(h.ID, run))
}

// pinForOther keeps all from floor on for the run that is looking.
func (s *Stream) pinForOther(tx *Tx, req *protocol.LookRequest, floor int64) error {
	head := s.Head
	earlier, err := head.otherPin(tx.View, req.Run)
	if err != nil || earlier.keeps(floor) {
		return err
	}
	next := otherPin{pin: pin{From: floor, To: head.End}, Live: true, Home: req.Home}
	if earlier != nil {
		next.From = min(floor, earlier.From)
	} else {
		head.OtherPins++
	}
	if floor < head.Base {
		head.voidPlans()
	}
	if head.ReviewAt == 0 {
		head.ReviewAt = tx.Now.Add(pinReviewDelay).UnixMilli()
	}
	put(tx, otherPinKey(head.ID, req.Run), &next)
	s.save(tx, head)
	return nil
}

// endOtherPin stops a run's pin from growing, and reports whether it had to.
func (h *Head) endOtherPin(tx *Tx, run string) (bool, error) {
	p, err := h.otherPin(tx.View, run)
	if p == nil || !p.Live {
		return false, err
	}
	p.To, p.Live = h.End, false
	put(tx, otherPinKey(h.ID, run), p)
	return true, nil
}

// forgetOtherPins deletes the pins of runs, which are distinct.
func (h *Head) forgetOtherPins(tx *Tx, runs []string) error {
	for _, run := range runs {
		p, err := h.otherPin(tx.View, run)
		if err != nil {
			return err
		}
		if p != nil {
			tx.delete(otherPinKey(h.ID, run))
			h.OtherPins--
		}
	}
	if h.Name.Owner == streambed.OwnerNone && h.OtherPins+h.Listeners == 0 {
		h.ReviewAt = 0
	}
	return nil
}

// OutlivesDeletion reports whether the stream is to be deleted by [Stream.DeleteLater], and not by [Stream.Delete].
// To delete a standalone stream is an ordinary thing for a program to do, so that must not break a workflow's replay.
func (h *Head) OutlivesDeletion() bool { return h.Name.Owner == streambed.OwnerNone && h.OtherPins > 0 }

// DeleteLater empties and closes the stream, and has it expire as soon as no run pins it.
func (s *Stream) DeleteLater(tx *Tx) {
	head := s.Head
	head.truncate(head.End)
	if head.Closed == "" {
		head.close(tx, streambed.Ended)
	}
	now := tx.Now.UTC().Truncate(time.Millisecond)
	head.Expiry, head.ExpiresAt = streambed.Expiry{At: now}, now.UnixMilli()
	s.save(tx, head)
}
