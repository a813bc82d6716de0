package index

import (
	"cmp"
	"math"
	"slices"

	"github.com/streambed/streambed/segment"
)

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
