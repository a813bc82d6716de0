package index

import (
	"errors"
	"maps"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

// A reclaimedTopic outlasts a topic's reclaimed records. It lets a reader that resumes
// below the base learn whether it has missed any, with no pin on the range between.
type reclaimedTopic struct {
	// End is the offset after the last of them.
	End int64 `json:"end"`
}

// reclaimedEnd returns the offset after a topic's last reclaimed record, or 0. See [Owned.TopicsFrom].
func (h *Head) reclaimedEnd(view View, topic string) (int64, error) {
	noted, err := get[reclaimedTopic](view, h.ID, topicKey(h.ID, topic))
	if noted == nil {
		return 0, err
	}
	return noted.End, nil
}

// nextOf returns the first offset in [from, to) that has a record of the topics, or else to.
// It passes a hole whose topics reclaim has noted, and stops at any other.
func (h *Head) nextOf(view View, topics filter, from, to int64) (int64, error) {
	if from >= to {
		return to, nil
	}
	next, found := from, false
	canReach := func(offset int64) bool {
		return offset <= next || (h.TopicsFrom != nil && *h.TopicsFrom <= next && offset <= h.Base)
	}
	var records []streambed.Record
	scan := topicScan{head: h, view: view, topics: topics, order: Ascending, rest: protocol.Range{From: from, To: to}}
	scan.visit = func(seg *segment.Segment) (_ bool, err error) {
		if !canReach(seg.First) {
			return false, nil
		}
		if !topics.skips(seg) {
			if records, err = h.decode(seg, records[:0]); err != nil {
				return false, err
			}
			for _, r := range within(records, from, to) {
				if topics.has(r.Topic) {
					next, found = r.Offset, true
					return false, nil
				}
			}
		}
		next = seg.End
		return next < to, nil
	}
	err := scan.run(func(offsets protocol.Range, visit segmentVisitor) error {
		return h.overlapping(view, offsets, visit)
	})
	if !found && canReach(to) {
		return to, err
	}
	return next, err
}

// noteTopics records the last record of each topic in ranges that are about to be reclaimed, which are in order.
func (h *Head) noteTopics(tx *Tx, freed []protocol.Range) error {
	ends := map[string]int64{}
	err := h.findLastRecords(tx.View, freed, ends)
	if errors.As(err, new(*streambed.CorruptError)) {
		// Truncation is how damaged records are removed, so damage must not stop it. A reader that resumes below here is overtaken.
		h.TopicsFrom = new(h.Base)
		return nil
	}
	if err != nil {
		return err
	}
	for _, topic := range slices.Sorted(maps.Keys(ends)) {
		// A range that was pinned is reclaimed after later ones.
		noted, err := h.reclaimedEnd(tx.View, topic)
		if err != nil {
			return err
		}
		if ends[topic] > noted {
			put(tx, topicKey(h.ID, topic), &reclaimedTopic{End: ends[topic]})
		}
	}
	return nil
}

// findLastRecords enters in ends the offset after each topic's last record in the ranges.
// It decodes only the segments whose header has a topic that it has not met.
func (h *Head) findLastRecords(view View, ranges []protocol.Range, ends map[string]int64) error {
	if h.TopicsFrom == nil {
		from, err := h.lastHoleEnd(view)
		if err != nil {
			return err
		}
		h.TopicsFrom = &from
	}
	isNew := func(topic string) bool { return ends[topic] == 0 }
	var records []streambed.Record
	visit := func(seg *segment.Segment) (_ bool, err error) {
		if !slices.ContainsFunc(seg.Topics(), isNew) {
			return true, nil
		}
		records, err = h.decode(seg, records[:0])
		for _, r := range records {
			ends[r.Topic] = max(ends[r.Topic], r.Offset+1)
		}
		return err == nil, err
	}
	for _, r := range slices.Backward(ranges) {
		if err := h.segments(view, max(r.From, *h.TopicsFrom), r.To, Descending, visit); err != nil {
			return err
		}
	}
	return nil
}

// lastHoleEnd returns the offset from which nothing has been reclaimed.
func (h *Head) lastHoleEnd(view View) (int64, error) {
	from := h.Base
	err := h.segments(view, 0, h.Base+segment.MaxRecords, Descending, func(seg *segment.Segment) (bool, error) {
		if seg.End < from {
			return false, nil
		}
		from = min(from, seg.First)
		return true, nil
	})
	return from, err
}
