package index

import (
	"cmp"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

// rangesPerLookup bounds the ranges of one topic that are in memory at once.
const rangesPerLookup = 256

// overlapping visits the stored segments that have any of the offsets. It minds no hole.
func (h *Head) overlapping(view View, offsets protocol.Range, visit segmentVisitor) error {
	if offsets.From >= offsets.To {
		return nil
	}
	return h.segments(view, offsets.From, offsets.To+segment.MaxRecords, Ascending, func(seg *segment.Segment) (bool, error) {
		if seg.First >= offsets.To {
			return false, nil
		}
		more, err := visit(seg)
		return more && seg.End < offsets.To, err
	})
}

// coverPart is [Head.cover] for a range that can end before the stream does.
func (h *Head) coverPart(view View, offsets protocol.Range, order Order, visit segmentVisitor) error {
	part := *h
	part.End = offsets.To
	if order == Descending {
		// Most ranges end where a segment does. To allow for one that does not, cover begins up to 4,096 segments further on.
		stopped := false
		err := h.segments(view, offsets.From, offsets.To, Descending, func(seg *segment.Segment) (bool, error) {
			if seg.End != part.End {
				return false, nil
			}
			more, err := visit(seg)
			part.End, stopped = seg.First, !more
			return more, err
		})
		if stopped || err != nil {
			return err
		}
	}
	return part.cover(view, offsets.From, order, visit)
}

// coverTopics is [Head.cover] for a reader of some topics: see [topicScan].
func (h *Head) coverTopics(view View, topics filter, from int64, order Order, visit segmentVisitor) error {
	if topics == nil || from >= h.Indexed {
		return h.cover(view, from, order, visit)
	}
	scan := topicScan{head: h, view: view, topics: topics, order: order, rest: protocol.Range{From: from, To: h.End}, visit: visit}
	return scan.run(func(offsets protocol.Range, visit segmentVisitor) error {
		return h.coverPart(view, offsets, order, visit)
	})
}

// A topicScan visits segments in order, but does not read those that the index shows to have none of its topics.
// For each stretch of those it visits one stand-in, which has their offsets and no topic.
//
// It reads the view more than once, so after a merge a segment can overlap the one before.
type topicScan struct {
	head   *Head
	view   View
	topics filter
	order  Order
	visit  segmentVisitor
	// rest is the offsets that are yet to be visited. It is empty once visit has stopped.
	rest protocol.Range
}

// run takes the function that visits the stored segments of a range.
func (s *topicScan) run(read func(protocol.Range, segmentVisitor) error) error {
	// A lookup costs about a segment for each topic. So a reader whose topics are in every segment makes none.
	skipped := 0
	err := read(s.rest, func(seg *segment.Segment) (bool, error) {
		if s.topics.skips(seg) {
			skipped++
		}
		more, err := s.take(seg)
		return more && skipped < len(s.topics), err
	})
	for err == nil && skipped == len(s.topics) && s.rest.From < s.rest.To {
		err = s.lookUp(read)
	}
	return err
}

// lookUp visits as much of the rest as one lookup tells of.
func (s *topicScan) lookUp(read func(protocol.Range, segmentVisitor) error) error {
	ranges, known, err := s.head.topicRanges(s.view, s.topics, s.rest, s.order)
	if err != nil {
		return err
	}
	for _, r := range ranges {
		if err := s.skip(s.before(r)); err != nil {
			return err
		}
		if r = intersect(r, s.rest); r.From < r.To {
			if err := read(r, s.take); err != nil {
				return err
			}
			s.pass(r)
		}
	}
	return s.skip(known)
}

// before returns the offsets that come before a range in the scan's order.
func (s *topicScan) before(r protocol.Range) protocol.Range {
	if s.order == Ascending {
		return protocol.Range{To: r.From}
	}
	return protocol.Range{From: r.To, To: math.MaxInt64}
}

// skip visits a stand-in for those of the offsets that are yet to be visited.
func (s *topicScan) skip(gap protocol.Range) (err error) {
	if gap = intersect(gap, s.rest); gap.From < gap.To {
		_, err = s.take(&segment.Segment{First: gap.From, End: gap.To})
	}
	return err
}

func (s *topicScan) take(seg *segment.Segment) (bool, error) {
	s.pass(protocol.Range{From: seg.First, To: seg.End})
	more, err := s.visit(seg)
	if !more {
		s.rest = protocol.Range{}
	}
	return more, err
}

func (s *topicScan) pass(r protocol.Range) {
	if s.order == Ascending {
		s.rest.From = max(s.rest.From, r.To)
	} else {
		s.rest.To = min(s.rest.To, r.From)
	}
}

func intersect(a, b protocol.Range) protocol.Range {
	return protocol.Range{From: max(a.From, b.From), To: min(a.To, b.To)}
}

// topicRanges returns the ranges that can have records of the topics, apart and in the order given.
// They are all that there are in known, which is the offsets asked for or the first part of them in that order.
func (h *Head) topicRanges(view View, topics filter, offsets protocol.Range, order Order) (ranges []protocol.Range, known protocol.Range, _ error) {
	known = offsets
	indexed := intersect(offsets, protocol.Range{From: h.IndexedFrom, To: h.Indexed})
	if indexed.From >= indexed.To {
		return []protocol.Range{offsets}, known, nil
	}
	for _, topic := range topics {
		found, err := h.rangesOf(view, xxhash.Sum64String(topic), intersect(indexed, known), order)
		if err != nil {
			return nil, known, err
		}
		switch {
		case len(found) < rangesPerLookup:
		case order == Ascending:
			known.To = min(known.To, found[len(found)-1].To)
		default:
			known.From = max(known.From, found[len(found)-1].From)
		}
		ranges = append(ranges, found...)
	}
	// A reclaim or a deletion that is newer than h takes ranges and notices away. This is read last, so it tells of any that has.
	stored, err := view.Get(streamKey(h.ID, tagIndexedFrom))
	if err != nil || len(stored) != 8 {
		return []protocol.Range{offsets}, offsets, err
	}
	ranges = append(ranges, protocol.Range{To: max(indexed.From, parseNumber(stored))}, protocol.Range{From: indexed.To, To: offsets.To})
	if ranges = join(ranges, known); order == Descending {
		slices.Reverse(ranges)
	}
	return ranges, known, nil
}

// rangesOf returns, in the order given, the first of a topic's ranges that have any of the offsets.
func (h *Head) rangesOf(view View, hash uint64, offsets protocol.Range, order Order) (ranges []protocol.Range, _ error) {
	// scan adds the ranges whose To is in (after, upTo], up to a limit.
	scan := func(after, upTo int64, order Order, limit int) error {
		return view.Scan(topicRangeKey(h.ID, hash, after+1), justAfter(topicRangeKey(h.ID, hash, upTo)), order, func(key, value []byte) (bool, error) {
			r, err := h.parseTopicRange(key, value)
			if err != nil || r.From >= offsets.To {
				return false, err
			}
			ranges = append(ranges, r.Range)
			return len(ranges) < limit, nil
		})
	}
	if offsets.From >= offsets.To {
		return nil, nil
	}
	if order == Ascending {
		err := scan(offsets.From, h.Indexed, Ascending, rangesPerLookup)
		return ranges, err
	}
	// A range is under its end, so one that goes past the offsets has a key above them.
	if offsets.To < h.Indexed {
		if err := scan(offsets.To, h.Indexed, Ascending, 1); err != nil {
			return nil, err
		}
	}
	err := scan(offsets.From, offsets.To, Descending, rangesPerLookup)
	return ranges, err
}

// join returns what the ranges have within bounds, as ranges that are in order and do not touch.
func join(ranges []protocol.Range, bounds protocol.Range) (joined []protocol.Range) {
	slices.SortFunc(ranges, func(a, b protocol.Range) int { return cmp.Compare(a.From, b.From) })
	for _, r := range ranges {
		r = intersect(r, bounds)
		switch last := len(joined) - 1; {
		case r.From >= r.To:
		case last >= 0 && r.From <= joined[last].To:
			joined[last].To = max(joined[last].To, r.To)
		default:
			joined = append(joined, r)
		}
	}
	return joined
}
