package index

import (
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

// These bound the time and memory of a page whose filter leaves much out.
const (
	maxPageSegments     = 4096
	maxPageDecodedBytes = 16 * streambed.MaxPageBytes
	maxPageHeldBytes    = 4 * streambed.MaxPageBytes
)

// A pager fills one page.
type pager struct {
	*Reader
	records []streambed.Record
	// from is the offset at which the page starts, and latest is the stream's last cursor.
	from   int64
	latest streambed.Cursor
	// next is the cursor after all that is taken or left out.
	next         streambed.Cursor
	count, bytes int
	full         bool
}

// passes reports whether the reader wants r.
func (p *pager) passes(r *streambed.Record) bool {
	return p.topics.passes(r) && !p.skipsSuperseded(r)
}

// admit counts r into the page, or finds that the page is full.
func (p *pager) admit(r *streambed.Record) bool {
	size := len(r.Body) + len(r.Metadata)
	p.full = p.count == p.limit || (p.count > 0 && p.bytes+size > streambed.MaxPageBytes)
	if !p.full {
		p.count, p.bytes = p.count+1, p.bytes+size
	}
	return !p.full
}

// admitAll is a quick admit of all the records into an empty page, or of none.
func (p *pager) admitAll(records []streambed.Record) bool {
	if len(records) > p.limit {
		return false
	}
	size := 0
	for i := range records {
		size += len(records[i].Body) + len(records[i].Metadata)
	}
	return size <= streambed.MaxPageBytes
}

// share fills an empty page from records in memory, without copying if nothing is left out.
func (p *pager) share(records []streambed.Record, id streambed.StreamID) {
	passed := 0
	if p.topics == nil && p.Ahead.ranges == nil && p.admitAll(records) {
		passed = len(records)
	}
	for passed < len(records) && p.passes(&records[passed]) && p.admit(&records[passed]) {
		passed++
	}
	p.records = records[:passed:passed]
	for ; passed < len(records) && !p.full; passed++ {
		if r := &records[passed]; p.passes(r) {
			if !p.admit(r) {
				break
			}
			p.records = append(p.records, *r)
		}
	}
	if passed > 0 {
		p.next = records[passed-1].Cursor(id)
	}
}

// load fills the page from segments and the notices between them.
func (p *pager) load(view View, h *Head) error {
	// One more than fits, so that the page fills before the notices run out.
	notices, err := h.notices(view, p.next, p.limit+1)
	if err != nil {
		return err
	}
	moreNotices := len(notices) > p.limit
	// takeNotices takes those up to and including the ones at offset.
	takeNotices := func(offset int64) bool {
		for len(notices) > 0 && notices[0].Offset <= offset {
			if p.passes(&notices[0]) {
				if !p.admit(&notices[0]) {
					break
				}
				p.records = append(p.records, notices[0])
			}
			p.next, notices = notices[0].Cursor(h.ID), notices[1:]
			// Notices that are left out take no room, so they can run out first.
			p.full = moreNotices && len(notices) == 0
		}
		return !p.full
	}
	sieve := sieves.Get().(*sieve)
	defer sieve.release()
	from, visited, held, decodedBytes := p.next, 0, 0, 0
	err = h.coverTopics(view, p.topics, p.next.Offset, Ascending, func(seg *segment.Segment) (_ bool, err error) {
		end := min(seg.End, h.End)
		visited++
		switch {
		case p.topics.skips(seg):
			if takeNotices(end - 1) {
				p.next = h.at(end)
			}
		case p.endsBefore(seg):
			p.full = true
		case p.topics == nil && len(notices) == 0:
			err = p.takeAll(h, seg)
		default:
			decoded, err := sieve.decode(h, seg)
			if err != nil {
				return false, err
			}
			records, before := within(decoded, p.next.Offset, end), len(p.records)
			for i := 0; i < len(records) && takeNotices(records[i].Offset); i++ {
				if r := &records[i]; p.passes(r) {
					if !p.admit(r) {
						break
					}
					p.records = append(p.records, *r)
				}
				p.next = h.at(records[i].Offset + 1)
			}
			held += sieve.keep(p.records[before:])
			decodedBytes += seg.PayloadBytes
		}
		return !p.full && visited < maxPageSegments && held < maxPageHeldBytes && decodedBytes < maxPageDecodedBytes, err
	})
	if _, hole := errors.AsType[*streambed.TruncatedError](err); hole {
		// A pinned read has run past its pin. The replay may want no more than this
		// page and the notices here, which can be shown with no record after them.
		if takeNotices(p.next.Offset); p.next != from {
			return nil
		}
	}
	// Without this check a reader would be told for ever that there is more.
	if err == nil && p.next.Offset == h.End && !p.full && takeNotices(h.End) && p.next.Compare(h.Latest()) < 0 {
		return h.corrupt(h.End, h.End, errors.New("a notice is missing"))
	}
	return err
}

// takeAll is the path of a catch-up read: it decodes straight into the page.
func (p *pager) takeAll(h *Head, seg *segment.Segment) error {
	before := len(p.records)
	if before == 0 {
		expected := min(h.End-seg.First, int64(p.limit), (seg.End-seg.First)*streambed.MaxPageBytes/int64(seg.PayloadBytes+1))
		p.records = make([]streambed.Record, 0, max(expected, seg.End-seg.First))
	}
	all, err := h.decode(seg, p.records)
	if err != nil {
		return err
	}
	// Only a page's first segment can start before the cursor.
	all = all[max(p.next.Offset-seg.First, 0):]
	end := before
	for end < len(all) && all[end].Offset < h.End && p.admit(&all[end]) {
		end++
	}
	p.records = all[:end]
	if end > before {
		p.next = h.at(all[end-1].Offset + 1)
	}
	return nil
}
