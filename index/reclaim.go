package index

import (
	"cmp"
	"math"
	"slices"

	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

// reclaimable is the offset from which nothing may be reclaimed.
func (h *Head) reclaimable() int64 {
	offset := h.Base
	if h.Watch != nil {
		offset = min(offset, h.Watch.Floor)
	}
	if h.Held != nil {
		offset = min(offset, *h.Held)
	}
	return offset
}

// reclaim deletes what is below the base and outside every pin. It reports whether it stopped short.
func (h *Head) reclaim(tx *Tx) (more bool, _ error) {
	kept := []pin{{From: h.reclaimable(), To: math.MaxInt64}}
	// Only a stream that some run has read can have a reader that resumes.
	read := h.TopicsFrom != nil || h.Watch != nil || h.Held != nil || h.CarriedBy != "" || h.Inline != nil
	prefix := streamKey(h.ID, tagPin)
	err := scan(tx.View, h.ID, prefix, prefixEnd(prefix), func(p *pin) bool {
		read = true
		if p.From <= p.To {
			kept = append(kept, *p)
		}
		return true
	})
	if err == nil && h.OtherPins > 0 {
		read = true
		err = scanNamed(tx.View, h.ID, tagOtherPin, func(_ string, p *otherPin) bool {
			kept = append(kept, p.kept())
			return true
		})
	}
	if err != nil {
		return false, err
	}
	slices.SortFunc(kept, func(a, b pin) int { return cmp.Compare(a.From, b.From) })
	var freed []protocol.Range
	after := int64(-1)
	for _, p := range kept {
		if after < p.From {
			offsets, err := h.free(tx, after, p.From)
			if err != nil {
				return false, err
			}
			if offsets.From < offsets.To {
				freed = append(freed, offsets)
			}
		}
		after = max(after, p.To)
	}
	h.ReclaimsDone = h.ReclaimsAsked
	if read && len(freed) > 0 {
		if err := h.noteTopics(tx, freed); err != nil {
			return false, err
		}
	}
	return h.unindex(tx, freed)
}

// free deletes the whole segments between a pin that ends at after, or -1, and one that starts at before.
// It returns their offsets.
//
// A notice goes only with the record after it. A reader whose head is older than
// the reclaim can tell that a record is missing, but would miss a notice in silence.
func (h *Head) free(tx *Tx, after, before int64) (protocol.Range, error) {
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
		return protocol.Range{}, err
	}
	tx.deleteRange(segmentKey(h.ID, first.End), justAfter(segmentKey(h.ID, last.End)))
	// A run that was shown up to an offset may have been shown the notices there.
	from := h.at(max(first.First, after+1))
	notices, err := h.notices(tx.View, from, 1)
	if len(notices) > 0 && notices[0].Offset < last.End {
		tx.deleteRange(noticeKey(from), noticeKey(h.at(last.End)))
	}
	return protocol.Range{From: first.First, To: last.End}, err
}
