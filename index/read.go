package index

import (
	"cmp"
	"errors"
	"slices"
	"sort"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

// A Snapshot is a stream as readers may see it.
type Snapshot struct {
	Head
	// Tail, if any, is every record and notice from some point to the end. It is never changed.
	Tail []streambed.Record
}

// A filter is a sorted set of topics. Nil passes all. Most have one, which a map would be slower to find.
type filter []string

func newFilter(topics []string) filter { return slices.Sorted(slices.Values(topics)) }

func (f filter) has(topic string) bool {
	if len(f) == 1 {
		return f[0] == topic
	}
	_, found := slices.BinarySearch(f, topic)
	return found
}

func (f filter) passes(r *streambed.Record) bool {
	return f == nil || f.has(r.Topic) || r.Kind.IsNotice()
}
func (f filter) skips(s *segment.Segment) bool { return f != nil && !s.HasAny(f) }

// A reader whose filter passes one record in minDensity decodes every segment, ahead of time. Others skip segments.
const minDensity = 4

// A Reader pages through one stream.
type Reader struct {
	// Ahead is empty unless the reader skips superseded records. Before the first page it may
	// be set to that of a reader which stopped at this one's start, and has the same AsOf.
	Ahead Lookahead

	start         streambed.Start
	topics        filter
	limit         int
	asOf          int64
	pinned, reuse bool
	// behind says that the last page was short of the end, and that its filter left little out.
	behind  bool
	backlog *backlog
	// pager is here only so that a page costs no allocation.
	pager pager
}

// NewReader returns a reader for a request that has passed its Validate.
func NewReader(req *streambed.ReadRequest) *Reader {
	limit := min(cmp.Or(req.Limit, streambed.MaxPageRecords), streambed.MaxPageRecords)
	return &Reader{start: req.Start, topics: newFilter(req.Topics), limit: limit, asOf: req.AsOf, pinned: req.Pinned, reuse: req.Reuse}
}

// Next returns the next page. After an error the reader has not moved.
func (r *Reader) Next(view View, s *Snapshot) (streambed.Page, error) {
	epochs := s.epochs(view)
	place, err := r.place(view, &s.Head, &epochs)
	if err != nil {
		return streambed.Page{}, err
	}
	if r.pinned {
		place.Base = 0
	}
	if r.start.Standing && place.Err(s.ID) == nil {
		if err := r.Ahead.extend(view, s.Head, place.From, r.asOf); err != nil {
			return streambed.Page{}, err
		}
	}
	p := &r.pager
	*p = pager{Reader: r, from: place.From.Offset, next: place.From, latest: s.Latest()}
	defer func() { p.records = nil }()
	labelled := false
	if err := place.Err(s.ID); r.start.Skip && errors.As(err, new(*streambed.TruncatedError)) {
		gap := streambed.Record{Entry: streambed.Entry{Kind: streambed.Gap}, From: place.From.Offset, Offset: s.Base}
		p.records, p.next = []streambed.Record{gap}, gap.Cursor(s.ID)
	} else if err != nil {
		return streambed.Page{}, err
	} else if tail, ok := s.tailAfter(p.next); ok {
		p.share(tail, s.ID)
		labelled = true
	} else if r.behind && p.catchUp(&epochs) {
		labelled = true
	} else if err := p.load(view, &s.Head); err != nil {
		return streambed.Page{}, err
	}
	if !labelled {
		err = epochs.labelRecords(p.records)
	}
	if err == nil {
		p.next, err = epochs.label(p.next)
	}
	if err != nil {
		return streambed.Page{}, err
	}
	r.start = r.start.After(p.next)
	page := streambed.Page{Records: slices.Clip(p.records), Next: p.next, Base: s.Base, End: s.End, More: p.next.Compare(s.Latest()) < 0}
	r.behind = page.More && (r.topics == nil || int64(len(page.Records))*minDensity >= p.next.Offset-p.from)
	if !page.More {
		page.Closed, r.backlog, r.Ahead = s.Closed, nil, Lookahead{}
	}
	return page, nil
}

func (r *Reader) place(view View, h *Head, epochs *epochs) (protocol.Place, error) {
	if r.start.Standing && r.start.Origin == streambed.FromEnd && r.start.N > 0 {
		from, err := h.lastStanding(view, r.start.N, r.topics, r.asOf)
		return protocol.Place{From: from, Base: h.Base, End: h.End}, err
	}
	return h.place(epochs, r.start, r.topics, nil)
}

// tailAfter returns everything after from, if the tail has it all.
func (s *Snapshot) tailAfter(from streambed.Cursor) ([]streambed.Record, bool) {
	if from.Compare(s.Latest()) >= 0 {
		return nil, true
	}
	i := sort.Search(len(s.Tail), func(i int) bool { return s.Tail[i].Cursor(s.ID).Compare(from) > 0 })
	if i > 0 || len(s.Tail) == 0 {
		return s.Tail[i:], i > 0
	}
	// The tail starts with the next record, unless that or a notice before it has been trimmed.
	first := &s.Tail[0]
	if first.Kind.IsNotice() {
		return s.Tail, from.Offset == first.Offset && from.Notices == first.Sequence
	}
	return s.Tail, from.Offset == first.Offset && from.Compare(s.Noticed) >= 0
}

// place resolves a start as if the stream went on with the entries in more.
func (h *Head) place(epochs *epochs, start streambed.Start, topics filter, more []streambed.Entry) (place protocol.Place, err error) {
	place = protocol.Place{Base: h.Base, End: h.End + int64(len(more))}
	start = h.pastLoss(start)
	switch start.Origin {
	case streambed.FromBase, streambed.FromCarried:
		place.From = h.at(h.Base)
	case streambed.FromCursor:
		place.From = start.Cursor
	case streambed.FromOffset:
		place.From = h.at(start.N)
	case streambed.FromEnd:
		place.From, err = h.last(epochs.view, start.N, topics, more)
	}
	if err != nil {
		return place, err
	}
	if start.Origin != streambed.FromCursor {
		// Only a cursor says what its reader has seen.
		place.From.Epoch = 0
	}
	return epochs.locate(place)
}

// last finds the nth matching record from the end. The cursor is before that
// record's notices, so that the first record of an attempt never comes without its own.
func (h *Head) last(view View, n int64, topics filter, more []streambed.Entry) (streambed.Cursor, error) {
	offset := h.End + int64(len(more))
	switch {
	case n == 0 && len(more) == 0:
		return h.Latest(), nil
	case n == 0 || topics == nil:
		return h.at(max(offset-n, h.Base)), nil
	}
	for i := len(more) - 1; i >= 0; i-- {
		if topics.has(more[i].Topic) {
			if n--; n == 0 {
				return h.at(h.End + int64(i)), nil
			}
		}
	}
	offset, _, err := h.countBack(view, n, h.Base, topics, new(Lookahead))
	return h.at(offset), err
}

// countBack returns the offset of the nth record from the end that passes topics and is
// not superseded. It looks no further back than from, and returns that if there are too few.
func (h *Head) countBack(view View, n, from int64, topics filter, ahead *Lookahead) (offset int64, found bool, err error) {
	offset = from
	var records []streambed.Record
	counted := h.End
	err = h.coverTopics(view, topics, from, Descending, func(seg *segment.Segment) (_ bool, err error) {
		to := counted
		counted = seg.First
		if topics.skips(seg) {
			return true, nil
		}
		if records, err = h.decode(seg, records[:0]); err != nil {
			return false, err
		}
		for _, r := range slices.Backward(within(records, from, to)) {
			if topics.passes(&r) && !ahead.supersedes(&r) {
				if n--; n == 0 {
					offset = r.Offset
					return false, nil
				}
			}
		}
		return true, nil
	})
	return offset, n == 0, err
}
