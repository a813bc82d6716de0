package index

import (
	"slices"
	"sync"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

const (
	// One scan takes segments until either of these. The bytes are as stored.
	haulBytes, haulSegments = 256 << 10, 512
	// They are decoded until either of these, so that a page is still in the core's cache when it is read.
	blockBytes, blockRecords = 128 << 10, 1024
)

// A Forker is a [View] that can also be read in the background, which overlaps a reader's I/O with its work.
type Forker interface {
	// Fork runs read on another goroutine, unless it returns false. It does not wait.
	Fork(read func(View)) bool
}

// A haul is the segments of one scan, still encoded.
type haul struct {
	fetched  sync.WaitGroup
	segments []segment.Segment
	stored   []byte
	// end was the stream's. A segment can go past it, with records that may not be durable.
	end int64
}

// fetch takes the segments that end in (after, upTo], until one is missing or it has room hauls' worth.
func (b *haul) fetch(view View, h *Head, after, upTo int64, room int) {
	b.segments, b.stored, b.end = b.segments[:0], b.stored[:0], h.End
	_ = h.segments(view, after, upTo, Ascending, func(seg *segment.Segment) (bool, error) {
		if seg.First > after {
			return false, nil
		}
		b.segments, after = append(b.segments, *seg), seg.End
		b.stored = b.segments[len(b.segments)-1].MoveTo(b.stored)
		return after < min(upTo, h.End) && len(b.stored) < room*haulBytes && len(b.segments) < room*haulSegments, nil
	})
}

// stride estimates, from a haul that is not empty, how many records fill one.
func (b *haul) stride() int64 {
	n := len(b.segments)
	fit := min((haulBytes*n+len(b.stored)-1)/len(b.stored), haulSegments)
	return (b.segments[n-1].End - b.segments[0].First) * int64(fit) / int64(n)
}

// has reports whether the i-th segment holds an offset.
func (b *haul) has(i int, offset int64) bool {
	return i < len(b.segments) && b.segments[i].First <= offset && offset < min(b.segments[i].End, b.end)
}

// A backlog is what a reader that is catching up has fetched and not yet taken.
// Records never change, so it cannot go stale. It reports no error: with nothing to
// give, it leaves the page to [pager.load], which does.
//
// Decoding ahead on other cores was rejected: moving the records between caches cost what it saved.
type backlog struct {
	current *haul
	// The first started of ahead are fetched at once, up to planned. Where each ends is a
	// guess, so it has twice the room. If the guess is bad, the reader fetches for itself.
	ahead   [2]*haul
	started int
	planned int64
	// next is the first of current's segments that is yet to be decoded.
	next    int
	records []streambed.Record
	payload []byte
	// notice is the offset of the next notice, if the reader is short of it.
	notice int64
}

// from returns some of the records from an offset on, or none. With reuse they may overwrite the last.
func (l *backlog) from(view View, h *Head, offset int64, reuse bool) []streambed.Record {
	if records := l.decoded(offset); len(records) > 0 {
		return records
	}
	if !l.current.has(l.next, offset) {
		l.fetch(view, *h, offset)
	}
	if !reuse {
		l.records, l.payload = nil, nil
	}
	l.decode()
	return l.decoded(offset)
}

func (l *backlog) decoded(offset int64) []streambed.Record {
	if len(l.records) == 0 || offset < l.records[0].Offset {
		return nil
	}
	return within(l.records, offset, l.current.end)
}

// fetch makes current the haul that begins with an offset, and starts those after it.
func (l *backlog) fetch(view View, h Head, offset int64) {
	l.next = 0
	l.current, l.ahead = l.ahead[0], [2]*haul{l.ahead[1], l.current}
	l.current.fetched.Wait()
	l.started = max(l.started-1, 0)
	if !l.current.has(0, offset) {
		l.current.fetch(view, &h, offset, h.End+segment.MaxRecords, 1)
		l.started = 0
		if len(l.current.segments) == 0 {
			return
		}
	}
	if l.started == 0 {
		l.planned = l.current.segments[len(l.current.segments)-1].End
	}
	forker, ok := view.(Forker)
	for ; ok && l.started < len(l.ahead) && l.planned < h.End; l.started++ {
		b, after, upTo := l.ahead[l.started], l.planned, l.planned+l.current.stride()
		b.fetched.Wait()
		b.fetched.Add(1)
		if !forker.Fork(func(view View) {
			defer b.fetched.Done()
			b.fetch(view, &h, after, upTo, 2)
		}) {
			b.fetched.Done()
			return
		}
		l.planned = upTo
	}
}

func (l *backlog) decode() {
	segments, count, size := l.current.segments[l.next:], 0, 0
	for i := range segments {
		if count >= blockRecords || size >= blockBytes {
			segments = segments[:i]
			break
		}
		count, size = count+int(segments[i].End-segments[i].First), size+segments[i].PayloadBytes
	}
	l.records, l.payload = slices.Grow(l.records[:0], count), slices.Grow(l.payload[:0], size+segment.Slack)
	for i := range segments {
		var err error
		if l.records, l.payload, err = segments[i].DecodeInto(l.records, l.payload); err != nil {
			return
		}
		l.next++
	}
}

// catchUp fills the page from the backlog, up to the next notice. It reports whether it found anything.
func (p *pager) catchUp(view View, h *Head) bool {
	if p.backlog == nil {
		p.backlog = &backlog{current: new(haul), ahead: [2]*haul{new(haul), new(haul)}}
	}
	l, until := p.backlog, h.End
	if p.next.Compare(h.Noticed) < 0 {
		if p.next.Offset >= l.notice {
			notices, err := h.notices(view, p.next, 1)
			if err != nil || len(notices) == 0 || notices[0].Offset == p.next.Offset {
				return false
			}
			l.notice = notices[0].Offset
		}
		until = l.notice
	}
	records := l.from(view, h, p.next.Offset, p.reuse)
	if len(records) > 0 {
		records = within(records, 0, until)
	}
	p.share(records, h.ID)
	return len(records) > 0
}
