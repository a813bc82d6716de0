package fuzz

import (
	"cmp"
	"errors"
	"iter"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// compareRecords requires that a page holds exactly what lies between from and its Next.
func (x *offsetsTrial) compareRecords(from streambed.Cursor, topics []string, page streambed.Page) {
	want := x.m.between(from, page.Next, topics)
	require.Equal(x.t, len(want), len(page.Records), "records from %+v to %+v", from, page.Next)
	var newest time.Time
	for i, got := range page.Records {
		w := want[i]
		if !modelSameEntry(&w.Entry, &got.Entry) || got.Time.Before(newest) || w.Offset != got.Offset || w.From != got.From ||
			w.Producer != got.Producer || w.Attempt != got.Attempt || w.Sequence != got.Sequence || w.Epoch != got.Epoch {
			x.t.Fatalf("the model has %.200v, and the engine %.200v", *w, got)
		}
		newest = got.Time
	}
}

// comparePage checks the answer to a read, and reports whether there is more.
func (x *offsetsTrial) comparePage(req streambed.ReadRequest, page streambed.Page, err error) (more bool) {
	m := x.m
	from := m.resolve(req.Start, req.Topics)
	refusal := m.refusal(from)
	if m.isLost(req.Start.Cursor) {
		refusal = streambed.ErrRolledBack
	}
	switch {
	case offsetsNegative(req.Start) || req.Limit < 0:
		return !x.fails(streambed.ErrInvalid, err)
	case req.Start.Skip && errors.As(refusal, new(*streambed.TruncatedError)):
		x.ok(err)
		require.Equal(x.t, []streambed.Record{{Entry: streambed.Entry{Kind: streambed.Gap}, From: from.Offset, Offset: m.base, Epoch: m.at(m.base).Epoch}}, page.Records)
		require.Equal(x.t, m.at(m.base), page.Next)
	case x.fails(refusal, err):
		return false
	default:
		x.compareRecords(from, req.Topics, page)
	}
	want := streambed.Page{Next: page.Next, Base: m.base, End: m.end, More: page.Next.Compare(m.latest()) < 0}
	if !want.More {
		want.Closed = m.closed
	}
	require.LessOrEqual(x.t, len(page.Records), cmp.Or(req.Limit, streambed.MaxPageRecords))
	require.NoError(x.t, m.refusal(page.Next))
	require.Equal(x.t, m.label(page.Next), page.Next)
	require.True(x.t, page.Next.Compare(from) > 0 || (page.Next == from && !page.More), "a page moves on")
	page.Records = nil
	require.Equal(x.t, want, page)
	return page.More
}

func (x *offsetsTrial) readFrom(req streambed.ReadRequest, pages int) {
	req.Stream = x.m.id
	for range pages {
		page, err := x.Read(x.ctx, req)
		if !x.comparePage(req, page, err) {
			return
		}
		req.Start = streambed.After(page.Next)
	}
}

func (x *offsetsTrial) read() {
	x.readFrom(streambed.ReadRequest{Start: x.start(), Topics: x.topics(), Limit: offsetsPick(x, 0, 0, 1, 2, 7, 100, 1<<31-1, -1)}, 4)
}

// readPinned reads below the base, where records may be gone but are never wrong or passed over.
func (x *offsetsTrial) readPinned() {
	from, topics := x.cursor(), x.topics()
	page, err := x.Read(x.ctx, streambed.ReadRequest{Stream: x.m.id, Start: streambed.After(from), Topics: topics, Pinned: true})
	if err != nil {
		x.fails(x.m.refusal(from), err)
		return
	}
	x.compareRecords(from, topics, page)
}

// digest checks that no merge, reclaim or reopening changes one.
func (x *offsetsTrial) digest() {
	offset := x.offset()
	digests, err := x.Digests(x.ctx, x.m.id, offset)
	switch {
	case offset < 0:
		x.fails(streambed.ErrInvalid, err)
	case offset > x.m.end:
		x.fails(x.m.refusal(x.m.at(offset)), err)
	case offset > x.m.base || !errors.As(err, new(*streambed.TruncatedError)):
		x.ok(err)
		require.NotEmpty(x.t, digests)
		require.LessOrEqual(x.t, offset+int64(len(digests))-1, x.m.end)
		for i, digest := range digests {
			x.sameDigest(offset+int64(i), digest)
		}
	}
}

func (x *offsetsTrial) sameDigest(offset int64, digest uint64) {
	if known, ok := x.digests[offset]; ok && known != digest {
		x.t.Fatalf("the digest at offset %d has changed", offset)
	}
	x.digests[offset] = digest
}

// While there is an offsetsFollower, the engine serves reads from its tail in memory too.
type offsetsFollower struct {
	req  streambed.ReadRequest
	next func() (streambed.Page, error, bool)
	stop func()
}

// follow starts or stops a follower, or takes a page that is waiting for it.
func (x *offsetsTrial) follow() {
	switch {
	case x.follower == nil:
		// One that starts far back is served by reading ahead.
		start := streambed.Last(offsetsPick[int64](x, 0, 1, 2, 1000)).SkipTruncated()
		req := streambed.ReadRequest{Stream: x.m.id, Start: start, Limit: offsetsPick(x, 0, 3), Reuse: x.oneIn(2)}
		next, stop := iter.Pull2(x.Follow(x.ctx, req))
		x.follower = &offsetsFollower{req, next, stop}
	case x.oneIn(8):
		x.unfollow()
		return
	case x.follower.req.Start.Cursor == x.m.latest():
		return
	}
	page, err, _ := x.follower.next()
	x.comparePage(x.follower.req, page, err)
	if x.follower.req.Start = streambed.After(page.Next).SkipTruncated(); page.Closed != "" {
		x.unfollow()
	}
}

func (x *offsetsTrial) unfollow() {
	if x.follower != nil {
		x.follower.stop()
		x.follower = nil
	}
}
