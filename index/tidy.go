package index

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/streambed/streambed/segment"
)

const (
	// A segment is loose, and worth merging, below both of these.
	looseBytes   = 8 << 10
	looseRecords = 512
	// minLoose is how many loose segments make a stream untidy.
	minLoose = 8
	// coldAfter is how long a stream is quiet before its last, part-filled segment is merged.
	coldAfter = 10 * time.Second
	// maxMergeBytes bounds the segments that one plan reads.
	maxMergeBytes = 4 << 20
	// maxPointDeletes is the most keys deleted one by one. Range deletions are
	// cheaper to write, but each slows reads until it is flushed.
	maxPointDeletes = 32
)

func isLoose(records, bodyBytes int) bool { return records < looseRecords && bodyBytes < looseBytes }

func (h *Head) untidy() bool { return h.Loose >= minLoose || h.Sweep != h.Swept }

// A Plan is background work on one stream: reclaiming truncated records, or
// merging loose segments. It is made without holding up writers, which is safe
// because they only add segments after those that it touches.
type Plan struct {
	from, to Head
	writes   []Write
}

// PlanTidy returns the next step of work, or nil if none can be done yet. Without
// reclaim it only merges, which lets a store keep its range deletions few.
func (h *Head) PlanTidy(view View, now time.Time, reclaim bool) (*Plan, error) {
	tx := &Tx{View: view, Now: now}
	plan := &Plan{from: *h, to: *h}
	var err error
	switch {
	case reclaim && h.Sweep != h.Swept:
		err = plan.to.reclaim(tx)
	case h.Loose >= minLoose:
		err = plan.to.merge(tx)
	}
	if err != nil || (plan.to.Merged == h.Merged && plan.to.Swept == h.Swept && plan.to.Loose == h.Loose) {
		return nil, err
	}
	plan.writes = tx.Writes
	return plan, nil
}

// Tidy applies a plan, unless another got there first or a run has begun to pin since.
func (s *Stream) Tidy(tx *Tx, plan *Plan) {
	head := s.Head
	if head.Merged != plan.from.Merged || head.Swept != plan.from.Swept {
		return
	}
	if plan.to.Swept != plan.from.Swept && head.Watch != nil && head.Watch.Floor < plan.from.reclaimable() {
		return
	}
	head.Merged, head.Swept = plan.to.Merged, plan.to.Swept
	head.Loose -= plan.from.Loose - plan.to.Loose
	tx.Writes = append(tx.Writes, plan.writes...)
	s.save(tx, head)
}

// reclaimable is the offset from which nothing may be reclaimed.
func (h *Head) reclaimable() int64 {
	if h.Watch != nil {
		return min(h.Base, h.Watch.Floor)
	}
	return h.Base
}

// reclaim deletes what is below the base and outside every pin.
func (h *Head) reclaim(tx *Tx) error {
	kept := []pin{{From: h.reclaimable(), To: math.MaxInt64}}
	prefix := streamKey(h.ID, tagPin)
	err := scan(tx.View, h.ID, prefix, prefixEnd(prefix), func(p *pin) bool {
		if p.From <= p.To {
			kept = append(kept, *p)
		}
		return true
	})
	slices.SortFunc(kept, func(a, b pin) int { return cmp.Compare(a.From, b.From) })
	free := pin{To: -1}
	for _, p := range kept {
		if err == nil && free.To < p.From {
			err = h.free(tx, free.To, p.From)
		}
		free.To = max(free.To, p.To)
	}
	h.Swept = h.Sweep
	return err
}

// free deletes the whole segments between a pin that ends at after, or -1, and one that starts at before.
//
// A notice goes only with the record after it. A reader whose head is older than
// the reclaim can tell that a record is missing, but would miss a notice in silence.
func (h *Head) free(tx *Tx, after, before int64) error {
	var first, last *segment.Segment
	find := func(order Order, found **segment.Segment) error {
		return h.segments(tx.View, max(after, 0), before, order, func(seg *segment.Segment) (bool, error) {
			if seg.First >= after {
				*found = &segment.Segment{First: seg.First, End: seg.End}
			}
			return *found == nil, nil
		})
	}
	if err := cmp.Or(find(Ascending, &first), find(Descending, &last)); err != nil || first == nil || last == nil {
		return err
	}
	tx.deleteRange(segmentKey(h.ID, first.End), justAfter(segmentKey(h.ID, last.End)))
	// A run that was shown up to an offset may have been shown the notices there.
	from := h.at(max(first.First, after+1))
	notices, err := h.notices(tx.View, from, 1)
	if len(notices) > 0 && notices[0].Offset < last.End {
		tx.deleteRange(noticeKey(from), noticeKey(h.at(last.End)))
	}
	return err
}
