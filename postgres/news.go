package postgres

import (
	"bytes"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
)

// One query asks for the news of maxNewsStreams streams. A stream with more or larger new segments than these is loaded alone.
const maxNewsStreams, maxNewsSegments, maxNewsSegmentBytes = 256, 32, 2 << 10

// errNotInNews says that a stream has to be loaded.
var errNotInNews = errors.New("streambed: the key was not fetched")

// A checkpoint is the stored head of a stream, as of a row version.
type checkpoint struct {
	at    rowVersion
	value []byte
}

// A news is what followers need of a stream that another process has appended to: its row, its head
// and its new segments. A load would cost a transaction for each stream; the news of many costs one query.
type news struct {
	stream *stream
	// next is what the stream shows, until the news has been added to it.
	next    *index.Snapshot
	headKey []byte
	span    index.Span

	row      streamRow
	head     []byte
	segments []row
	// whole says that span has segments, and that all of them are here.
	whole bool
}

// newNewsGrouper takes streams that are being served, and ends that.
func (s *Store) newNewsGrouper() *grouper[*stream] {
	// Once the store has stopped, no call waits for a stream to be served.
	spawn := func(f func()) { s.spawn(f) }
	return &grouper[*stream]{send: s.serveNews, atOnce: 1, weight: func(*stream) int { return 1 }, maxWeight: maxNewsStreams, spawn: spawn}
}

func (s *Store) serveNews(streams []*stream) {
	group := make([]news, 0, len(streams))
	for _, st := range streams {
		// The query answers all that has been announced so far.
		st.mu.Lock()
		st.stale = false
		st.mu.Unlock()
		// The news leaves no state to write on, since that would take the stream's producers too.
		st.state = nil
		if next := st.Snapshot(); next == nil {
			s.endNews(st, false)
		} else {
			group = append(group, news{stream: st, next: next, headKey: index.HeadKey(st.id), span: index.SegmentsAfter(st.id, next.End)})
		}
	}
	// Each is shown as soon as its row is known to be durable.
	waiting := group
	err := s.with(s.open, func(x *session) error {
		if err := x.fetchNews(group); err != nil {
			return err
		}
		waiting = nil
		for i := range group {
			if n := &group[i]; s.isDurable(n.stream, n.row) {
				s.endNews(n.stream, s.showNews(n))
			} else {
				waiting = append(waiting, *n)
			}
		}
		if len(waiting) == 0 {
			return nil
		}
		return x.confirm(s.open, waiting[0].stream.id)
	})
	for i := range waiting {
		s.endNews(waiting[i].stream, err == nil && s.showNews(&waiting[i]))
	}
}

// endNews passes a stream on, to be loaded if its news was not shown. The load meets any error again, and reports it.
func (s *Store) endNews(st *stream, shown bool) {
	if !shown {
		st.mu.Lock()
		st.checkpoint, st.stale = checkpoint{}, true
		st.mu.Unlock()
	}
	s.endServing(st, nil)
}

// fetchNews leaves its transaction open.
func (x *session) fetchNews(group []news) error {
	var ids, headKeys, los, his [][]byte
	for _, column := range []*[][]byte{&ids, &headKeys, &los, &his} {
		*column = make([][]byte, len(group))
	}
	for i := range group {
		n := &group[i]
		ids[i], headKeys[i], los[i], his[i] = n.stream.id[:], n.headKey, n.span.Lo, n.span.Hi
	}
	x.begin(oneSnapshot)
	x.queue("select * from @.news($1, $2, $3, $4, $5, $6)", ids, headKeys, los, his, maxNewsSegments+1, maxNewsSegmentBytes).
		Query(func(rows pgx.Rows) error { return scanNews(rows, group) })
	return x.flush(x.open)
}

func scanNews(rows pgx.Rows, group []news) error {
	var place, xid int64
	var stamp, head pgtype.DriverBytes
	var key, value []byte
	_, err := pgx.ForEachRow(rows, []any{&place, &stamp, &xid, &head, &key, &value}, func() error {
		n := &group[place-1]
		if n.head == nil {
			n.row, n.head, n.whole = streamRow{rowVersion(stamp), xid}, n.stream.checkpoint.value, true
			// Few appends change the head.
			if !bytes.Equal(head, n.head) {
				n.head = bytes.Clone(head)
			}
		}
		n.segments = append(n.segments, row{key, value})
		n.whole = n.whole && value != nil && len(n.segments) <= maxNewsSegments
		return nil
	})
	return err
}

func (n *news) Get(key []byte) ([]byte, error) {
	if !bytes.Equal(key, n.headKey) {
		return nil, errNotInNews
	}
	return n.head, nil
}

func (n *news) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	if order != index.Ascending || !covers(n.span, lo, hi) {
		return errNotInNews
	}
	return scanRows(n.segments, lo, hi, visit)
}

// showNews brings the watermark up to date, and reports whether it could.
func (s *Store) showNews(n *news) bool {
	defer core.Recycle(n.next)
	st := n.stream
	if n.row.version == st.version {
		return true
	}
	// With no new segment, nothing shows that the store still has what was shown: a failover may have lost it.
	if !n.whole {
		return false
	}
	records, err := n.advance()
	if err != nil {
		return false
	}
	s.moveWatermark(st, &n.next.Head, n.row.version, records)
	st.checkpoint = checkpoint{n.row.version, n.head}
	return true
}

// advance moves next to the end of the news, and returns the records that it passed.
func (n *news) advance() ([]streambed.Record, error) {
	if bytes.Equal(n.head, n.stream.checkpoint.value) {
		return n.next.RollForward(n)
	}
	shown := n.next.Latest()
	head, err := index.ReadHead(n, n.stream.id)
	if err == nil {
		_, err = head.RollForward(n)
	}
	if err != nil {
		return nil, err
	}
	// Some of the records are from before the new checkpoint, and may have notices between them.
	*n.next = index.Snapshot{Head: *head}
	page, err := index.NewReader(&streambed.ReadRequest{Start: streambed.After(shown)}).Next(n, n.next)
	if page.More {
		return nil, errNotInNews
	}
	return page.Records, err
}
