package formattest

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// centuries is a time that will not pass while the sample is in use.
const centuries = 290 * 365 * 24 * time.Hour

var (
	orders   = streambed.Name{ID: "orders"}
	document = streambed.Name{ID: "document"}
	// long is too long for an index of PostgreSQL's.
	long    = streambed.Name{Namespace: "default", ID: strings.Repeat("long", 500)}
	awaited = streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: "default", ID: "awaited"}
)

func order(i int64) streambed.Entry {
	return entry("", fmt.Sprintf("a merged record, which is number %02d", i))
}

func (s sample) fillStandalone() {
	id := s.create(orders, streambed.CreateOptions{Policy: streambed.Policy{MaxRecords: 11, MaxBytes: 350, MaxAge: centuries}})
	for i := range int64(12) {
		s.put(id, 1, i, order(i))
	}
	s.ok(nil, s.CloseStream(s.ctx, id, streambed.Completed))

	id = s.create(document, streambed.CreateOptions{
		ContentType: "text/plain", Expiry: streambed.Expiry{At: time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)}, Entries: []streambed.Entry{entry("", "created")},
	})
	// This is large enough for MinLZ's SIMD blocks.
	large := new(strings.Builder)
	for i := 0; large.Len() < 9<<10; i++ {
		fmt.Fprintln(large, "this is line", i*i%1009, "of a large record")
	}
	for _, req := range []streambed.WriteRequest{
		{Entries: []streambed.Entry{entry("", "numbered")}, Producer: "writer", Attempt: 2},
		{Entries: []streambed.Entry{entry("", large.String())}, Producer: "writer", Attempt: 2, Number: 1, Version: "0002"},
		{Entries: []streambed.Entry{entry("", "past the checkpoint")}},
	} {
		req.Stream = id
		s.ok(s.Write(s.ctx, req))
	}
	s.ok(nil, s.Tidy(s.ctx))
}

// fillNames adds the owners, outcomes and names that no other part has.
func (s sample) fillNames() {
	s.create(long, streambed.CreateOptions{Expiry: streambed.Expiry{Idle: centuries}})
	// Its record makes this expiry lapse, though it stays in the head.
	s.put(s.create(awaited, streambed.CreateOptions{Expiry: streambed.Expiry{Idle: 10 * time.Second}}), 1, 0, entry("tokens", "early"))
	for i, outcome := range []streambed.Outcome{streambed.Canceled, streambed.Terminated, streambed.TimedOut, streambed.Ended} {
		name := streambed.Name{Owner: streambed.OwnerActivity, Namespace: "default", ID: fmt.Sprint("job ", i), Run: "a"}
		if i == 0 {
			name.Owner, name.Activity = streambed.OwnerWorkflowActivity, "1"
		}
		s.ok(nil, s.CloseStream(s.ctx, s.create(name, streambed.CreateOptions{}), outcome))
	}
}

func (s sample) useStandalone() {
	t := s.t
	require.EqualValues(t, 12, s.put(s.lookup(orders).ID, 1, 11, order(11)), "a repeat")

	req := streambed.WriteRequest{Stream: s.lookup(document).ID, Entries: []streambed.Entry{entry("", "next")}, Producer: "writer", Attempt: 2, Number: 1}
	result, err := s.Write(s.ctx, req)
	require.Equal(t, []any{true, int64(2), nil}, []any{result.Repeat, result.Next, err})
	req.Number, req.Version = 2, "0002"
	_, err = s.Write(s.ctx, req)
	require.ErrorAs(t, err, new(*streambed.VersionError))
	req.Version = "0003"
	result, err = s.Write(s.ctx, req)
	require.Equal(t, []any{false, int64(5), nil}, []any{result.Repeat, result.Latest.Offset, err})

	require.Equal(t, s.lookup(awaited).ID, s.create(workflow(awaited.ID), streambed.CreateOptions{}), "its owner adopts it")
	s.ok(nil, s.Delete(s.ctx, s.lookup(long).ID))
	_, err = s.Lookup(s.ctx, long)
	require.ErrorIs(t, err, streambed.ErrNotFound)
}

// useReviews checks that a stream which was listed in any version is, after a review, due only in its own namespace.
func (s sample) useReviews() {
	due := func(namespace string) []streambed.StreamID {
		ids, err := s.DueForReview(s.ctx, protocol.DueRequest{Now: time.Now().AddDate(1000, 0, 0), Namespace: namespace})
		s.ok(nil, err)
		return ids
	}
	id := s.lookup(awaited).ID
	s.ok(nil, s.Review(s.ctx, id, protocol.Review{Generation: -1}))
	require.Contains(s.t, due(awaited.Namespace), id)
	require.NotContains(s.t, due("another"), id)
}
