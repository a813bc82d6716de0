package index

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func (h *Head) reviewNow(tx *Tx) {
	if h.Name.Owner != streambed.OwnerNone {
		h.ReviewAt = tx.Now.UnixMilli()
	}
}

// A reviewMark is a stream's entry in the lists of reviews. Each namespace has a list of its
// own, so that a process never meets the streams that it has no client for, however many are due.
type reviewMark struct {
	at                 int64
	owned              bool
	namespace, cluster string
}

func (h *Head) reviewMark() reviewMark {
	return reviewMark{h.ReviewAt, h.Name.Owner != streambed.OwnerNone, h.Name.Namespace, h.Cluster}
}

func (m reviewMark) key(id streambed.StreamID) []byte {
	if !m.owned {
		return dueKey(sharedReviews, m.at, id)
	}
	return dueKey(reviewsOf(m.namespace, m.cluster), m.at, id)
}

func (m reviewMark) list(tx *Tx, id streambed.StreamID) {
	if m.at != 0 {
		tx.set(m.key(id), []byte{1})
	}
}

func (m reviewMark) unlist(tx *Tx, id streambed.StreamID) {
	if m.at == 0 {
		return
	}
	tx.delete(m.key(id))
	if m.owned {
		// Format 1 had only the one list.
		tx.delete(dueKey(sharedReviews, m.at, id))
	}
}

// Reviews implements [protocol.OwnerStore.DueForReview].
func Reviews(view View, req protocol.DueRequest) (ids []streambed.StreamID, _ error) {
	var all []Due
	for _, list := range slices.Compact([]dueList{sharedReviews, reviewsOf(req.Namespace, ""), reviewsOf(req.Namespace, req.Cluster)}) {
		listed, err := listDue(view, list, Due{}, req.Now)
		if err != nil {
			return nil, err
		}
		all = append(all, listed...)
	}
	slices.SortFunc(all, func(a, b Due) int { return cmp.Or(a.At.Compare(b.At), bytes.Compare(a.ID[:], b.ID[:])) })
	for _, due := range all[:min(len(all), maxListed)] {
		if !due.At.After(req.Now) {
			ids = append(ids, due.ID)
		}
	}
	return ids, nil
}

// Review implements [protocol.OwnerStore.Review].
func (s *Stream) Review(tx *Tx, review protocol.Review) error {
	head := s.Head
	if head.ReviewAt == 0 && len(review.Forget) == 0 {
		return nil
	}
	if head.ReviewAt != 0 && review.Generation == head.Generation {
		head.ReviewAt = max(review.Next.UnixMilli(), atOnce)
	}
	head.noteComparison(tx, &review)
	if head.Cluster == "" {
		head.Cluster = review.Cluster
	}
	if len(review.Forget) > 0 {
		if err := s.forgetRuns(tx, &head, review.Forget); err != nil {
			return err
		}
	}
	// It is listed afresh even if its time stays, which moves it out of the list of format 1.
	s.marks.review.unlist(tx, head.ID)
	s.marks.review = reviewMark{}
	s.save(tx, head)
	return nil
}

// forgetRuns forgets ended runs, but for those whose receipts another reset could ask for.
func (s *Stream) forgetRuns(tx *Tx, head *Head, ids []string) error {
	// needed are the runs that stay, and beganWith has the handover of each.
	needed, beganWith := map[string]bool{}, map[string]string{}
	visit := func(r *run) bool {
		needed[r.ResetFrom], beganWith[r.ID] = true, r.CarriedBy
		return true
	}
	prefix := streamKey(head.ID, tagRun)
	if err := scan(tx.View, head.ID, prefix, prefixEnd(prefix), visit); err != nil {
		return err
	}
	if head.Live != nil {
		visit(head.Live)
		needed[head.Live.ID] = true
	}
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	ids = slices.DeleteFunc(ids, func(id string) bool { return needed[id] })
	// These can fail, so they come before forget, which changes the Stream itself.
	if err := cmp.Or(head.forgetWork(tx, ids), head.forgetOtherPins(tx, ids)); err != nil {
		return err
	}
	// A run's cursors go with it or, if something still names them then, with the last run that does.
	unnamed := map[string]bool{}
	for _, id := range ids {
		s.forget(tx, id)
		head.ReclaimsAsked++
		unnamed[id], unnamed[beganWith[id]] = true, true
		delete(beganWith, id)
	}
	delete(unnamed, "")
	delete(unnamed, head.CarriedBy)
	for _, id := range beganWith {
		delete(unnamed, id)
	}
	for _, id := range slices.Sorted(maps.Keys(unnamed)) {
		tx.delete(carriedKey(head.ID, id))
	}
	return nil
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
