package index

import (
	"slices"
	"sync"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

// A sieve decodes the segments of which a page takes only some records. It uses the same
// memory again while those are few, so that a rare topic does not cost a buffer for each record.
type sieve struct {
	records []streambed.Record
	payload []byte
}

var sieves = sync.Pool{New: func() any { return new(sieve) }}

// release lets go of the records, whose bodies may now be a page's.
func (s *sieve) release() {
	clear(s.records)
	s.records = s.records[:0]
	if cap(s.payload) > 2*segment.TargetBytes {
		s.payload = nil
	}
	sieves.Put(s)
}

// decode returns a segment's records. Their bodies last until the next call, but for those that are given to keep.
func (s *sieve) decode(h *Head, seg *segment.Segment) (_ []streambed.Record, err error) {
	if s.records, s.payload, err = seg.DecodeInto(s.records[:0], s.payload[:0]); err != nil {
		return nil, h.corrupt(seg.First, seg.End, err)
	}
	return s.records, nil
}

// keep makes the bodies of some of the last segment's records last, and returns the bytes that they hold in memory.
func (s *sieve) keep(taken []streambed.Record) (heldBytes int) {
	size := bodySize(taken)
	if whole := cap(s.payload); size > whole/4 {
		s.payload = nil
		return whole
	}
	bodies := make([]byte, 0, size)
	for i := range taken {
		if r := &taken[i]; !r.Kind.IsNotice() {
			bodies = append(bodies, r.Body...)
			r.Body = slices.Clip(bodies[len(bodies)-len(r.Body):])
		}
	}
	return size
}

// endsBefore reports whether the page is to end before a segment that may not fit, so that the next page need not decode that again.
func (p *pager) endsBefore(seg *segment.Segment) bool {
	if p.topics != nil && p.count < p.limit/2 && p.bytes < streambed.MaxPageBytes/2 {
		// A rare topic would otherwise get a page, and a lookup, for each segment.
		return false
	}
	return p.count > 0 && (p.count+int(seg.End-seg.First) > p.limit || p.bytes+seg.PayloadBytes > streambed.MaxPageBytes)
}
