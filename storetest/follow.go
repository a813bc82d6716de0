package storetest

import (
	"context"
	"iter"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// moment gives a call time to start waiting. A correct store passes however long it really takes.
const moment = 20 * time.Millisecond

// A follower takes pages only when asked, and is stalled in between.
type follower struct {
	t       *testing.T
	next    func() (streambed.Page, error, bool)
	records []streambed.Record
	closed  streambed.Outcome
}

// follow returns once the first page has come, which fixes where the follower starts.
func (f *fixture) follow(ctx context.Context, req streambed.ReadRequest) *follower {
	f.t.Helper()
	req.Stream = f.id
	next, stop := iter.Pull2(f.Follow(ctx, req))
	f.t.Cleanup(stop)
	live := &follower{t: f.t, next: next}
	live.pull()
	return live
}

func (l *follower) pull() streambed.Page {
	l.t.Helper()
	page, err, ok := l.next()
	require.True(l.t, ok, "the follower ended early")
	require.NoError(l.t, err)
	l.records, l.closed = append(l.records, page.Records...), page.Closed
	return page
}

// take returns all that has come once there are at least n records.
func (l *follower) take(n int) string {
	l.t.Helper()
	for len(l.records) < n {
		require.NotEmpty(l.t, l.pull().Records)
	}
	taken := words(l.records)
	l.records = nil
	return taken
}

// rest returns all that comes before the clean end.
func (l *follower) rest() string {
	l.t.Helper()
	for l.closed == "" {
		l.pull()
	}
	_, _, ok := l.next()
	require.False(l.t, ok, "a closed page is the last")
	return words(l.records)
}

// failure returns the error that comes next, and last.
func (l *follower) failure() error {
	l.t.Helper()
	_, err, _ := l.next()
	_, _, ok := l.next()
	require.False(l.t, ok, "an error is the last")
	return err
}

func (f *fixture) followError(req streambed.ReadRequest) error {
	for _, err := range f.Follow(f.ctx, req) {
		return err
	}
	return nil
}

// soon runs action while the caller waits for its effect. The result waits for action to end.
func (f *fixture) soon(action func() error) (join func()) {
	done := make(chan error, 1)
	time.AfterFunc(moment, func() { done <- action() })
	return func() { f.ok(<-done) }
}

var followChecks = []check{
	{"CatchesUpAndIsWoken", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "x:a y:b x:c")
		live := f.follow(f.ctx, streambed.ReadRequest{Topics: []string{"x"}, Limit: 1})
		require.Equal(t, "a c", live.take(2))
		f.put("p", 1, 3, "y:d")
		defer f.soon(func() error { return f.refusal("p", 1, 4, "x:e") })()
		require.Equal(t, "e", live.take(1))
	}},
	{"EndsAfterTheLastRecordOfAClosedStream", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a b")
		live := f.follow(f.ctx, streambed.ReadRequest{})
		defer f.soon(func() error { return f.CloseStream(f.ctx, f.id, streambed.Failed) })()
		require.Equal(t, "a b", live.rest())
		require.Equal(t, streambed.Failed, live.closed)
		require.Equal(t, "a b", f.follow(f.ctx, streambed.ReadRequest{Limit: 1}).rest())
		require.Empty(t, f.follow(f.ctx, streambed.ReadRequest{Start: streambed.End()}).rest())
	}},
	{"AFinishEndsNoRead", func(t *testing.T, f *fixture) {
		live := f.follow(f.ctx, streambed.ReadRequest{})
		f.ok(second(f.try("p", 1, 0, streambed.Entry{Kind: streambed.Finish})))
		require.Equal(t, streambed.Finish, live.pull().Records[0].Kind)
		f.put("q", 1, 0, "a")
		require.Equal(t, "a", words(live.pull().Records))
	}},
	{"EndsOnDelete", func(t *testing.T, f *fixture) {
		live := f.follow(f.ctx, streambed.ReadRequest{})
		defer f.soon(func() error { return f.Delete(f.ctx, f.id) })()
		require.ErrorIs(t, live.failure(), streambed.ErrNotFound)
	}},
	{"EndsWithTheStore", func(t *testing.T, f *fixture) {
		live, stalled := f.follow(f.ctx, streambed.ReadRequest{}), f.follow(f.ctx, streambed.ReadRequest{})
		join := f.soon(f.Close)
		require.ErrorIs(t, live.failure(), streambed.ErrStoreClosed)
		join()
		require.ErrorIs(t, stalled.failure(), streambed.ErrStoreClosed)
	}},
	{"EndsWithItsContext", func(t *testing.T, f *fixture) {
		ctx, cancel := context.WithCancel(f.ctx)
		defer cancel()
		live := f.follow(ctx, streambed.ReadRequest{})
		time.AfterFunc(moment, cancel)
		require.ErrorIs(t, live.failure(), context.Canceled)
	}},
	{"AStalledFollowerHoldsUpNoWriter", func(t *testing.T, f *fixture) {
		const count, size = 64, 256 << 10
		stalled := f.follow(f.ctx, streambed.ReadRequest{})
		for i := range int64(count) {
			f.ok(second(f.try("p", 1, i, sized(size))))
		}
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed))
		stalled.rest()
		require.Equal(t, count, len(stalled.records))
		for i, r := range stalled.records {
			require.Equal(t, []int{i, size}, []int{int(r.Offset), len(r.Body)})
		}
	}},
}
