package index

import (
	"maps"
	"slices"
	"strings"

	"github.com/streambed/streambed"
)

func (h *Head) reviewNow(tx *Tx) {
	if h.Name.Owner != streambed.OwnerNone {
		h.ReviewAt = tx.Now.UnixMilli()
	}
}

// Review implements [streambed.OwnerStore.Review].
func (s *Stream) Review(tx *Tx, review streambed.Review) error {
	head := s.Head
	if head.ReviewAt == 0 {
		return nil
	}
	if review.Generation == head.Generation {
		head.ReviewAt = max(review.Next.UnixMilli(), atOnce)
	}
	if head.Cluster == "" {
		head.Cluster = review.Cluster
	}
	needed, err := head.neededRuns(tx.View, len(review.Forget) > 0)
	if err != nil {
		return err
	}
	for _, run := range review.Forget {
		if !needed[run] {
			s.forget(tx, run)
			head.Sweep++
		}
	}
	s.save(tx, head)
	return nil
}

// neededRuns returns the live run, and those whose receipts another reset could ask for.
func (h *Head) neededRuns(view View, wanted bool) (map[string]bool, error) {
	needed := map[string]bool{}
	if h.Live != nil {
		needed[h.Live.ID], needed[h.Live.ResetFrom] = true, true
	}
	if !wanted {
		return needed, nil
	}
	prefix := streamKey(h.ID, tagRun)
	return needed, scan(view, h.ID, prefix, prefixEnd(prefix), func(r *run) bool {
		needed[r.ResetFrom] = true
		return true
	})
}

func (s *Stream) forget(tx *Tx, run string) {
	id := s.Head.ID
	tx.delete(runKey(id, run))
	tx.delete(pinKey(id, run))
	tx.delete(subscriptionsKey(id, run))
	for _, prefix := range [][]byte{receiptsKey(id, run), producerKey(id, run+"/")} {
		tx.deleteRange(prefix, prefixEnd(prefix))
	}
	ofRun := func(name string) bool { return strings.HasPrefix(name, run+"/") }
	s.unsaved = slices.DeleteFunc(s.unsaved, ofRun)
	maps.DeleteFunc(s.producers, func(name string, _ *producer) bool { return ofRun(name) })
}
