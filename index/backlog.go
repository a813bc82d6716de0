package index

import (
	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

// haulsAhead is how many hauls are fetched in the background at once.
const haulsAhead = 3

// A Forker is a [View] that can also be read in the background, which overlaps a reader's I/O and decoding with its work.
type Forker interface {
	// Fork runs read on another goroutine, unless it returns false. It does not wait.
	Fork(read func(View)) bool
}

// A Local view makes no round trip for a scan, so many small scans cost little more than a few large ones.
type Local interface{ Local() }

// A backlog is what a reader that is catching up has fetched and not yet taken.
// Records never change, so it cannot go stale. It reports no error: with nothing to
// give, it leaves the page to [pager.load], which does.
type backlog struct {
	current *haul
	// The first started of ahead are fetched at once, up to planned. Where each ends is a
	// guess, so it has twice the room. If the guess is bad, the reader fetches for itself.
	ahead   [haulsAhead]*haul
	started int
	planned int64
	// notice is the offset of the next notice, if the reader is short of it.
	notice int64
}

func newBacklog(view View, reuse bool) *backlog {
	_, local := view.(Local)
	l := &backlog{current: &haul{reuse: reuse, local: local}}
	for i := range l.ahead {
		l.ahead[i] = &haul{reuse: reuse, local: local}
	}
	return l
}

// from returns some of the records from an offset on, or none. With reuse they may overwrite the last.
func (l *backlog) from(epochs *epochs, offset int64) []streambed.Record {
	if !l.current.has(offset) && !l.current.hasNext(offset) {
		l.advance(epochs.view, *epochs.head, offset)
	}
	if l.current.hasNext(offset) {
		l.current.decode(epochs)
	}
	if !l.current.has(offset) {
		return nil
	}
	return l.current.from(offset)
}

// advance makes current the haul that begins with an offset, and starts those after it.
func (l *backlog) advance(view View, h Head, offset int64) {
	// A haul is empty if its range lay inside one segment.
	for found := false; !found; {
		done := l.current
		l.current = l.ahead[0]
		l.ahead[copy(l.ahead[:], l.ahead[1:])] = done
		l.current.fetched.Wait()
		l.started = max(l.started-1, 0)
		found = l.started == 0 || len(l.current.segments) > 0
	}
	if !l.current.has(offset) && !l.current.hasNext(offset) {
		l.current.fetch(view, &h, offset, h.End+segment.MaxRecords, 1)
		l.started = 0
	}
	forker, ok := view.(Forker)
	if !ok || len(l.current.segments) == 0 {
		return
	}
	if l.started == 0 {
		l.planned = l.current.segments[len(l.current.segments)-1].End
	}
	stride, room := l.current.stride(), len(l.ahead)
	if !l.current.local {
		// Each takes a connection.
		room--
	}
	for ; l.started < room && l.planned < h.End; l.started++ {
		b, after, upTo := l.ahead[l.started], l.planned, l.planned+stride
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

// catchUp fills the page from the backlog, up to the next notice. It reports whether it found anything.
func (p *pager) catchUp(epochs *epochs) bool {
	view, h := epochs.view, epochs.head
	if p.backlog == nil {
		p.backlog = newBacklog(view, p.reuse)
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
	records := l.from(epochs, p.next.Offset)
	if len(records) > 0 {
		records = within(records, 0, until)
	}
	p.share(records, h.ID)
	return len(records) > 0
}
