package postgres

import (
	"bytes"
	"errors"

	"github.com/jackc/pgx/v5"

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
	stream  *stream
	headKey []byte
	span    index.Span

	row      streamRow
	head     []byte
	segments []row
	// whole says that span has segments, and that all of them are here.
	whole bool
	done  chan error
}

func (s *Store) newNewsGrouper() *grouper[*news] {
	return &grouper[*news]{send: s.fetchNews, atOnce: 1, weight: func(*news) int { return 1 }, maxWeight: maxNewsStreams, spawn: s.workers.Go}
}

// fetchNews answers each request once its row is known to be durable.
func (s *Store) fetchNews(group []*news) {
	var ids, headKeys, los, his [][]byte
	for _, n := range group {
		ids, headKeys, los, his = append(ids, n.stream.id[:]), append(headKeys, n.headKey), append(los, n.span.Lo), append(his, n.span.Hi)
	}
	waiting := group
	err := s.with(s.open, func(x *session) error {
		x.begin(oneSnapshot)
		x.queue("select * from @.news($1, $2, $3, $4, $5, $6)", ids, headKeys, los, his, maxNewsSegments+1, maxNewsSegmentBytes).
			Query(func(rows pgx.Rows) error { return scanNews(rows, group) })
		if err := x.flush(s.open); err != nil {
			return err
		}
		waiting = nil
		for _, n := range group {
			if s.isDurable(n.stream, n.row) {
				n.done <- nil
			} else {
				waiting = append(waiting, n)
			}
		}
		if len(waiting) == 0 {
			return nil
		}
		return x.confirm(s.open, waiting[0].stream.id)
	})
	for _, n := range waiting {
		n.done <- err
	}
}

func scanNews(rows pgx.Rows, group []*news) error {
	var place, xid int64
	var stamp, head, key, value []byte
	_, err := pgx.ForEachRow(rows, []any{&place, &stamp, &xid, &head, &key, &value}, func() error {
		n := group[place-1]
		if n.head == nil {
			n.row, n.head, n.whole = streamRow{rowVersion(stamp), xid}, head, true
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

// catchUp brings the watermark up to date from the stream's news, and reports whether it could.
// It leaves the stream with no state to write on, since that would take its producers too.
func (b *callBatch) catchUp() bool {
	st := b.stream
	next := st.Snapshot()
	if next == nil || !st.Followed() || st.checkpoint.at != st.version {
		return false
	}
	defer core.Recycle(next)
	shown := next.Latest()
	next.Tail = nil
	n := &news{stream: st, headKey: index.HeadKey(st.id), span: index.SegmentsAfter(st.id, shown.Offset), done: make(chan error, 1)}
	b.news.add(n)
	switch err := <-n.done; {
	case err != nil:
		return false
	case n.row.version == st.version:
		return true
	case !n.whole:
		// With no new segment, nothing shows that the store still has what was shown: a failover may have lost it.
		return false
	}
	if !bytes.Equal(n.head, st.checkpoint.value) {
		head, err := index.ReadHead(n, st.id)
		if err != nil {
			return false
		}
		next.Head = *head
	}
	// Whatever fails here, the load meets again and reports.
	if next.RollForward(n) != nil {
		return false
	}
	page, err := index.NewReader(&streambed.ReadRequest{Start: streambed.After(shown)}).Next(n, next)
	if err != nil || page.More {
		return false
	}
	b.moveWatermark(st, &next.Head, n.row.version, page.Records)
	st.checkpoint = checkpoint{n.row.version, n.head}
	return true
}
