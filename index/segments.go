package index

import (
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

var errMissing = errors.New("records are missing")

type segmentVisitor func(*segment.Segment) (more bool, err error)

// Segments returns the keys of a stream's segments.
func Segments(id streambed.StreamID) Span { return under(streamKey(id, tagSegment)) }

// SegmentsAfter returns the keys of those that end after an offset.
func SegmentsAfter(id streambed.StreamID, offset int64) Span {
	return Span{Lo: segmentKey(id, offset+1), Hi: Segments(id).Hi}
}

// segments visits the stored segments whose End is in (after, upTo].
func (h *Head) segments(view View, after, upTo int64, order Order, visit segmentVisitor) error {
	if after >= upTo {
		return nil
	}
	var seg segment.Segment
	// lo and hi bound the offsets not yet visited, for damage that the view finds and cannot place.
	lo, hi := after, upTo
	err := view.Scan(segmentKey(h.ID, after+1), justAfter(segmentKey(h.ID, upTo)), order, func(key, value []byte) (_ bool, err error) {
		end := segmentEnd(key)
		if seg, err = segment.Open(h.ID, value); err == nil && seg.End != end {
			err = errors.New("a segment is under another's key")
		}
		if err != nil {
			return false, h.corrupt(max(after, end-segment.MaxRecords), end, err)
		}
		if order == Ascending {
			lo = seg.End
		} else {
			hi = seg.First
		}
		return visit(&seg)
	})
	if corrupt, ok := errors.AsType[*streambed.CorruptError](err); ok && corrupt.To == 0 {
		corrupt.From, corrupt.To = lo, max(min(hi, h.End), lo+1)
	}
	return err
}

// cover visits, with no hole, the segments that hold [from, h.End). The view may
// be newer than h, so the outermost two can hold more than that.
//
// A hole is corruption as far as h knows. If the base has moved since h, it is
// reclaim, and the store tries again with the newer head.
func (h *Head) cover(view View, from int64, order Order, visit segmentVisitor) error {
	lo, hi, stopped := from, h.End, false
	if lo >= hi {
		return nil
	}
	err := h.segments(view, from, h.End+segment.MaxRecords, order, func(seg *segment.Segment) (bool, error) {
		switch {
		case seg.First >= h.End && order == Descending:
			return true, nil
		case order == Ascending && seg.First <= lo:
			lo = seg.End
		case order == Descending && seg.End >= hi:
			hi = seg.First
		default:
			return false, nil
		}
		more, err := visit(seg)
		stopped = !more
		return more && lo < hi, err
	})
	switch {
	case err != nil || stopped || lo >= hi:
		return err
	case lo < h.Base:
		return &streambed.TruncatedError{Offset: lo, Base: h.Base}
	}
	return h.corrupt(lo, hi, errMissing)
}

func (h *Head) decode(seg *segment.Segment, dst []streambed.Record) ([]streambed.Record, error) {
	records, err := seg.Decode(dst)
	if err != nil {
		return dst, h.corrupt(seg.First, seg.End, err)
	}
	return records, nil
}

// within returns those of one segment's records that are in [from, to).
func within(records []streambed.Record, from, to int64) []streambed.Record {
	first, count := records[0].Offset, int64(len(records))
	return records[min(max(from-first, 0), count):min(max(to-first, 0), count)]
}

// Digests implements [protocol.TaskStore.Digests].
func (h *Head) Digests(view View, offset int64) (digests []uint64, err error) {
	if err := streambed.At(offset).Validate(); err != nil {
		return nil, err
	}
	switch {
	case offset > h.End:
		return nil, &streambed.BeyondEndError{Offset: offset, End: h.End}
	case offset == h.End:
		return []uint64{h.Digest}, nil
	case offset == 0:
		return []uint64{0}, nil
	}
	err = h.cover(view, offset-1, Ascending, func(seg *segment.Segment) (bool, error) {
		records, err := h.decode(seg, nil)
		if err != nil {
			return false, err
		}
		sum := seg.Before.Add(within(records, 0, offset-1))
		records = within(records, offset-1, h.End)
		for i := range records {
			sum = sum.Add(records[i : i+1])
			digests = append(digests, sum.Digest)
		}
		return false, nil
	})
	return digests, err
}
