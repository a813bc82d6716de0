package index

import (
	"fmt"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/anonymous"
)

// A producer that was given no id often writes once and is never heard of again, so a stream forgets the idle ones.
//
// No retry is stored twice for that. Every try of an append has the same Sent, a producer's state
// has the latest Sent that landed, and the head has the latest Sent of any state that was deleted.
// So an append with no state and a later Sent has not landed, and one with any other is refused.
// That compares a producer's clock only with itself: a wrong clock can cause a refusal, but no repeat.

const (
	// keptAnonymous is how many anonymous producers a stream keeps, however long they are idle.
	keptAnonymous = 256
	// anonymousIdle is how long it keeps any more than those, and forgetEvery how often it looks for them.
	anonymousIdle = 10 * time.Minute
	forgetEvery   = anonymousIdle / 2
	// maxForgotten bounds one step, during which the stream takes no write.
	maxForgotten = 2048
	// maxSkew is how far an append's Sent can be from its records' time, unless it was checkpointed.
	maxSkew = time.Minute
)

// Anonymous is the part of a [Head] that bounds the state of anonymous producers.
type Anonymous struct {
	// AnonymousCount counts those that have state, and ForgetAt is the soonest that it is next looked through.
	AnonymousCount int64 `json:"anonymous,omitempty"`
	ForgetAt       int64 `json:"forgetAt,omitempty"`
	// Forgotten is the latest Sent of those whose state is gone.
	Forgotten int64 `json:"forgotten,omitempty"`
}

// mayHaveForgotten reports whether a producer with no state could once have had some.
func (h *Head) mayHaveForgotten(name string, p *producer) bool {
	if p.Attempt != 0 || h.Forgotten == 0 {
		return false
	}
	made, ok := anonymous.Made(name)
	return ok && made <= h.Forgotten
}

// nextSequence returns the sequence of the first record that the request's attempt has not written.
func (h *Head) nextSequence(p *producer, req *streambed.AppendRequest) (int64, error) {
	switch {
	case req.Attempt == p.Attempt:
		return p.Next, nil
	case !h.mayHaveForgotten(req.Producer, p):
		return 0, nil
	case req.Sent <= h.Forgotten:
		return 0, fmt.Errorf("%w: %s no longer knows what producer %q wrote, so it cannot tell if this append is a repeat; "+
			"read the stream to see, and go on with a new producer (if the append is new, this machine's clock is over %v slow)",
			streambed.ErrProducerForgotten, h.Name, req.Producer, anonymousIdle)
	}
	// The producer goes on from where it says. No record's sequence is above its offset.
	return min(req.Sequence, h.End), nil
}

// noteAnonymous counts p if it is anonymous and new, and returns its Sent once it has written from first on.
// The append's own is 0 if that is not known, as in a segment.
func (h *Head) noteAnonymous(p *producer, first *streambed.Record, sent int64) int64 {
	made, ok := anonymous.Made(first.Producer)
	if !ok || first.Attempt != 1 {
		return 0
	}
	if p.Sent == 0 {
		h.AnonymousCount++
	}
	if sent == 0 {
		sent = first.Time.Add(maxSkew).UnixMilli()
	}
	return max(p.Sent, sent, made)
}

// isSkewed reports whether an append's Sent is too far from its records' time for [Load] to go by that.
func isSkewed(tx *Tx, req *streambed.AppendRequest) bool {
	return req.Sent != 0 && tx.Now.Sub(time.UnixMilli(req.Sent)).Abs() > maxSkew
}

// forgetDue returns when [Stream.ForgetProducers] is due, if ever.
func (h *Head) forgetDue() int64 {
	if h.AnonymousCount <= keptAnonymous {
		return 0
	}
	return max(h.ForgetAt, atOnce)
}

// ForgetsProducers reports whether [Stream.ForgetProducers] is due. The stream is listed by [Compactions] for that time.
func (h *Head) ForgetsProducers(now time.Time) bool {
	due := h.forgetDue()
	return due != 0 && due <= now.UnixMilli()
}

// ForgetProducers deletes the state of some idle anonymous producers, the oldest first.
// It is no part of a [Plan], since a producer can write between a plan's making and its use.
func (s *Stream) ForgetProducers(tx *Tx) error {
	head := s.Head
	if !head.ForgetsProducers(tx.Now) {
		return nil
	}
	cutoff := tx.Now.Add(-anonymousIdle).UnixMilli()
	most := int(min(head.AnonymousCount-keptAnonymous, maxForgotten))
	prefix := producerKey(head.ID, "")
	var idle []string
	err := tx.View.Scan(producerKey(head.ID, anonymous.Prefix), producerKey(head.ID, anonymous.Before(cutoff)), Ascending, func(key, data []byte) (_ bool, err error) {
		name := string(key[len(prefix):])
		p := s.producers[name]
		if p == nil {
			if p, err = parse[producer](head.ID, data); err != nil {
				return false, err
			}
		}
		if p.onlyAppended() && p.Sent < cutoff {
			idle = append(idle, name)
			head.Forgotten = max(head.Forgotten, p.Sent)
		}
		return len(idle) < most, nil
	})
	if err != nil {
		return err
	}
	for _, name := range idle {
		tx.delete(producerKey(head.ID, name))
		delete(s.producers, name)
	}
	s.unsaved = slices.DeleteFunc(s.unsaved, func(name string) bool { return s.producers[name] == nil })
	head.AnonymousCount -= int64(len(idle))
	if len(idle) < maxForgotten {
		head.ForgetAt = tx.Now.Add(forgetEvery).UnixMilli()
	}
	s.save(tx, head)
	return nil
}

// onlyAppended reports whether p is an anonymous producer that no caller has taken over by its id, for a retry or a verdict.
func (p *producer) onlyAppended() bool {
	return p.Sent != 0 && p.Writes == 0 && p.Ended == ""
}
