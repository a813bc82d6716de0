package index

import (
	"sort"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// noticesPerScan bounds the notices that are decoded and in memory at once.
const noticesPerScan = 1024

// A Lookahead is what the Superseded notices ahead of a reader take back. Notices
// never change, so a reader keeps it from page to page and reads each notice into it once.
type Lookahead struct {
	// ranges has each producer's superseded offsets, in order and with no overlap.
	ranges map[string][]protocol.Range
	// next is the cursor after the notices that have been read, and count is how many those are.
	next  streambed.Cursor
	count int
}

// Notices returns how many notices were read to make l.
func (l *Lookahead) Notices() int { return l.count }

// extend reads the notices after from that l lacks. If asOf is not 0, it stops after those at that offset.
func (l *Lookahead) extend(view View, h Head, from streambed.Cursor, asOf int64) error {
	if asOf > 0 && asOf < h.Noticed.Offset {
		h.Noticed = h.at(asOf + 1)
	}
	// Either the reader has passed all that l knows, or l was made from a newer head than h.
	if from.Compare(l.next) >= 0 || h.Noticed.Compare(l.next) < 0 {
		*l = Lookahead{next: from}
	}
	for l.next.Compare(h.Noticed) < 0 {
		notices, err := h.notices(view, l.next, noticesPerScan)
		if err != nil {
			return err
		}
		for i := range notices {
			l.add(&notices[i])
		}
		l.count += len(notices)
		l.next = h.Noticed
		if len(notices) == noticesPerScan {
			l.next = notices[len(notices)-1].Cursor(h.ID)
		}
	}
	return nil
}

// add takes notices in the stream's order.
func (l *Lookahead) add(notice *streambed.Record) {
	if notice.Kind != streambed.Superseded {
		return
	}
	ranges, added := l.ranges[notice.Producer], protocol.Range{From: notice.From, To: notice.Offset}
	for len(ranges) > 0 && ranges[len(ranges)-1].To >= added.From {
		added.From = min(added.From, ranges[len(ranges)-1].From)
		ranges = ranges[:len(ranges)-1]
	}
	if l.ranges == nil {
		l.ranges = map[string][]protocol.Range{}
	}
	l.ranges[notice.Producer] = append(ranges, added)
}

// supersedes reports whether a notice takes back r, which is no notice.
func (l *Lookahead) supersedes(r *streambed.Record) bool {
	ranges := l.ranges[r.Producer]
	i := sort.Search(len(ranges), func(i int) bool { return ranges[i].To > r.Offset })
	return i < len(ranges) && ranges[i].From <= r.Offset
}

// skipsSuperseded reports whether the page leaves out r, as a superseded record or as a notice that the reader does not need.
func (p *pager) skipsSuperseded(r *streambed.Record) bool {
	switch {
	case p.Ahead.ranges == nil:
		return false
	case !r.Kind.IsNotice():
		return p.Ahead.supersedes(r)
	case r.Kind != streambed.Superseded || (p.asOf > 0 && r.Offset > p.asOf):
		return false
	case p.behind && r.Cursor(p.latest.Stream).Compare(p.latest) == 0:
		// Follow yields no empty page, and a follower that was told of more must hear that it has caught up.
		return false
	}
	// The reader may hold records from before this page, but none that the page itself left out.
	return r.From >= p.from
}

// lastStanding is [Head.last] for the records that no notice takes back.
//
// It tries a window at the stream's end and doubles it, so that the cost does not depend on the notices before the result.
func (h *Head) lastStanding(view View, n int64, topics filter, asOf int64) (streambed.Cursor, error) {
	// The result is no later than it would be if nothing were superseded.
	latest, err := h.last(view, n, topics, nil)
	if err != nil {
		return latest, err
	}
	for window := max(n, h.End-latest.Offset); ; window *= 2 {
		from := max(h.End-window, h.Base)
		var ahead Lookahead
		if err := ahead.extend(view, *h, h.at(from), asOf); err != nil {
			return streambed.Cursor{}, err
		}
		offset, found, err := h.countBack(view, n, from, topics, &ahead)
		if err != nil || found || from == h.Base {
			return h.at(offset), err
		}
	}
}
