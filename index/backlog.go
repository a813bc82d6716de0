package index

import (
	"sync"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

const (
	// A block is full at either of these, so that it stays in a core's cache while it is decoded.
	blockBytes, blockRecords = 256 << 10, 2048
	// maxBlocks bounds what a reader holds, with backlogBytes for blocks of large records.
	maxBlocks    = 6
	backlogBytes = 2 << 20
)

// A block is consecutive segments, which a goroutine of its own decodes.
type block struct {
	// from and to bound the offsets that are wanted and durable.
	from, to     int64
	segments     []segment.Segment
	stored       []byte
	payloadBytes int

	decoded sync.WaitGroup
	payload []byte
	// records is empty if a segment does not decode.
	records []streambed.Record
}

func (b *block) decode() {
	records, payload := b.records[:0], b.payload[:0]
	if count := int(b.segments[len(b.segments)-1].End - b.segments[0].First); cap(records) < count {
		records = make([]streambed.Record, 0, count)
	}
	if cap(payload) < b.payloadBytes+segment.Slack {
		payload = make([]byte, 0, b.payloadBytes+segment.Slack)
	}
	for i := range b.segments {
		var err error
		if records, payload, err = b.segments[i].DecodeInto(records, payload); err != nil {
			records = nil
			break
		}
	}
	b.records, b.payload = records, payload
}

// A backlog reads ahead of a reader that is catching up, so that decoding runs on several
// cores and beside the reader's own work. Records never change, so what it holds cannot go stale.
// It reports no error: with nothing to give, it leaves the page to [pager.load], which does.
type backlog struct {
	blocks, spare []*block
	// reuse says that the reader is done with a page when it asks for the next.
	reuse bool
}

// from returns some of the records from an offset on, or none.
func (l *backlog) from(view View, h *Head, offset int64) []streambed.Record {
	for len(l.blocks) > 0 && (offset < l.blocks[0].from || offset >= l.blocks[0].to) {
		b := l.blocks[0]
		if b.decoded.Wait(); !l.reuse {
			b.records, b.payload = nil, nil
		}
		l.blocks, l.spare = append(l.blocks[:0], l.blocks[1:]...), append(l.spare, b)
	}
	if len(l.blocks) <= maxBlocks/2 {
		l.fill(view, h, offset)
	}
	if len(l.blocks) == 0 {
		return nil
	}
	b := l.blocks[0]
	if b.decoded.Wait(); len(b.records) == 0 {
		return nil
	}
	return within(b.records, offset, b.to)
}

// fill starts as many blocks as there is room for, in one scan.
func (l *backlog) fill(view View, h *Head, next int64) {
	held := 0
	for _, b := range l.blocks {
		next, held = b.to, held+b.payloadBytes
	}
	if held >= backlogBytes {
		return
	}
	var b *block
	start := func() {
		l.blocks, held = append(l.blocks, b), held+b.payloadBytes
		b.decoded.Go(b.decode)
		b = nil
	}
	_ = h.cover(view, next, Ascending, func(seg *segment.Segment) (bool, error) {
		if b == nil {
			b = l.newBlock(next)
		}
		next = min(seg.End, h.End)
		b.segments, b.to, b.payloadBytes = append(b.segments, *seg), next, b.payloadBytes+seg.PayloadBytes
		b.stored = b.segments[len(b.segments)-1].MoveTo(b.stored)
		if b.payloadBytes >= blockBytes || b.to-b.from >= blockRecords {
			start()
		}
		return len(l.blocks) < maxBlocks && held < backlogBytes, nil
	})
	if b != nil {
		start()
	}
}

func (l *backlog) newBlock(from int64) *block {
	if len(l.spare) == 0 {
		return &block{from: from}
	}
	b := l.spare[len(l.spare)-1]
	l.spare = l.spare[:len(l.spare)-1]
	b.from, b.segments, b.stored, b.payloadBytes = from, b.segments[:0], b.stored[:0], 0
	return b
}

// catchUp fills the page from the backlog, up to the next notice. It reports whether it found anything.
func (p *pager) catchUp(view View, h *Head) bool {
	notices, err := h.notices(view, p.next, 1)
	if err != nil || (len(notices) > 0 && notices[0].Offset == p.next.Offset) {
		return false
	}
	records := p.backlog.from(view, h, p.next.Offset)
	if len(records) > 0 && len(notices) > 0 {
		records = within(records, 0, notices[0].Offset)
	}
	p.share(records, h.ID)
	return len(records) > 0
}
