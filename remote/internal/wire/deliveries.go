package wire

import (
	"slices"
	"time"

	"github.com/streambed/streambed"
)

// A PageEnd is where a follower's last page ended. Client and server each keep it, so a page
// that only continues from there crosses the wire as its bodies and their times.
type PageEnd struct {
	// last has no body. It is the zero Record if the page did not end with data.
	last streambed.Record
	next streambed.Cursor
}

// EndOf returns where a page ends.
func EndOf(page *streambed.Page) PageEnd {
	n := len(page.Records)
	if n == 0 || page.Records[n-1].Kind.IsNotice() {
		return PageEnd{}
	}
	p := PageEnd{page.Records[n-1], page.Next}
	p.last.Body = nil
	return p
}

// Continues reports whether a page has only more records like the last, and reaches the end of an open stream.
func (p *PageEnd) Continues(page *streambed.Page) bool {
	next := p.next
	next.Offset += int64(len(page.Records))
	if p.next.IsZero() || len(page.Records) == 0 || page.Next != next || page.End != next.Offset || page.More || page.Closed != "" {
		return false
	}
	before := p.last
	for i := range page.Records {
		r := &page.Records[i]
		before.Time = r.Time
		if r.Time.IsZero() || !follows(&before, r) {
			return false
		}
		before.Offset, before.Sequence = r.Offset, r.Sequence
	}
	return true
}

// Add adds a follower's page, which continues from its last.
func (m *DeliveryBatch) Add(follower uint64, page *streambed.Page) {
	m.Followers, m.Counts, m.Bases = append(m.Followers, follower), append(m.Counts, uint32(len(page.Records))), append(m.Bases, page.Base)
	for i := range page.Records {
		r := &page.Records[i]
		m.UnixMillis, m.Sizes, m.Bodies = append(m.UnixMillis, r.Time.UnixMilli()), append(m.Sizes, uint32(len(r.Body))), append(m.Bodies, r.Body...)
	}
}

// Clear empties the batch, and keeps its memory.
func (m *DeliveryBatch) Clear() {
	m.Followers, m.Counts, m.Bases = m.Followers[:0], m.Counts[:0], m.Bases[:0]
	m.UnixMillis, m.Sizes, m.Bodies = m.UnixMillis[:0], m.Sizes[:0], m.Bodies[:0]
}

// A Delivery is one follower's part of a batch, whose memory it shares.
type Delivery struct {
	base       int64
	unixMillis []int64
	sizes      []uint32
	bodies     []byte
}

// IsEmpty reports whether the delivery stands for no page, and sends the follower back to its own call.
func (d *Delivery) IsEmpty() bool { return len(d.sizes) == 0 }

// Each visits the batch's deliveries in order.
func (m *DeliveryBatch) Each(visit func(follower uint64, d Delivery)) error {
	if !allEqual(len(m.Followers), len(m.Counts), len(m.Bases)) || len(m.UnixMillis) != len(m.Sizes) {
		return errUnevenColumns
	}
	times, sizes, bodies := m.UnixMillis, m.Sizes, m.Bodies
	for i, count := range m.Counts {
		if uint64(count) > uint64(len(sizes)) {
			return errUnevenColumns
		}
		var bodyBytes uint64
		for _, size := range sizes[:count] {
			bodyBytes += uint64(size)
		}
		if bodyBytes > uint64(len(bodies)) {
			return errUnevenColumns
		}
		visit(m.Followers[i], Delivery{m.Bases[i], times[:count], sizes[:count], bodies[:bodyBytes]})
		times, sizes, bodies = times[count:], sizes[count:], bodies[bodyBytes:]
	}
	return nil
}

// Page returns the page that a delivery stands for, and moves p to its end.
// The page's records are appended to records, and its bodies are those of a copy appended to bodies.
func (p *PageEnd) Page(d *Delivery, records []streambed.Record, bodies []byte) (_ streambed.Page, copied []byte) {
	// An empty body is not a nil one.
	copied = append(slices.Grow(bodies, 1+len(d.bodies)), d.bodies...)
	rest := copied[len(bodies):]
	for i, size := range d.sizes {
		p.last.Offset++
		p.last.Sequence++
		p.last.Time = time.UnixMilli(d.unixMillis[i])
		records = append(records, p.last)
		records[len(records)-1].Body, rest = rest[:size:size], rest[size:]
	}
	p.next.Offset += int64(len(d.sizes))
	return streambed.Page{Records: records, Next: p.next, Base: d.base, End: p.next.Offset}, copied
}
