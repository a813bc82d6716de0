package engine

import (
	"fmt"
	"iter"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/core"
)

// stall starts a follower that takes one page and no more, so that the stream keeps a tail.
func (r *rig) stall() (stop func()) {
	next, stop := iter.Pull2(r.Follow(r.ctx, streambed.ReadRequest{Stream: r.stream, Start: streambed.End()}))
	r.t.Cleanup(stop)
	_, err, _ := next()
	r.ok(err)
	return stop
}

func (r *rig) cached(id streambed.StreamID) (st *stream, streams int) {
	return r.streams.Peek(id)
}

func TestFollowersShareABoundedTail(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	r.ok(r.put("p", 1, 0, "unfollowed"))
	require.Zero(t, r.tails.Bytes.Load())
	stop := r.stall()
	for i := range int64(60) {
		r.ok(r.put("p", 1, i+1, strings.Repeat("x", 100<<10)))
		require.Positive(t, r.tails.Bytes.Load())
		require.LessOrEqual(t, r.tails.Bytes.Load(), int64(core.MaxTailBytes))
	}
	st, _ := r.cached(r.stream)
	require.EqualValues(t, len(st.Snapshot().Tail)*(100<<10+core.RecordBytes), r.tails.Bytes.Load())
	newest := func() *byte {
		records, err := r.records(streambed.ReadRequest{Start: streambed.Last(1)})
		r.ok(err)
		return &records[0].Body[0]
	}
	require.Same(t, newest(), newest())
	require.Len(t, r.all(), 61)
	stop()
	require.Zero(t, r.tails.Bytes.Load())
}

func TestAllTailsAreBoundedTogether(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	body := strings.Repeat("x", core.MaxTailBytes/2-core.RecordBytes)
	for i := range r.budget.tails/core.MaxTailBytes + 2 {
		r.stream = r.create(fmt.Sprint(i))
		r.stall()
		for n := range int64(2) {
			r.ok(r.put("p", 1, n, body))
			require.LessOrEqual(t, r.tails.Bytes.Load(), r.budget.tails)
		}
	}
	require.Greater(t, r.tails.Bytes.Load(), r.budget.tails/2)
	require.Equal(t, 2, len(r.all()))
}

func TestIdleStreamsAreEvicted(t *testing.T) {
	const writers, each = 64, core.MaxIdleStreams/64 + 16
	r := newRig(t, vfs.NewMem())
	r.stall()
	followed, _ := r.cached(r.stream)
	var ids [writers][each]streambed.StreamID
	var group errgroup.Group
	for w := range writers {
		group.Go(func() error {
			for i := range each {
				info, err := r.Create(r.ctx, streambed.Name{ID: fmt.Sprint(w, i)}, streambed.CreateOptions{})
				if ids[w][i] = info.ID; err == nil {
					_, err = r.Append(r.ctx, streambed.AppendRequest{Stream: info.ID, Producer: "p", Attempt: 1, Entries: bodies("a")})
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	r.ok(group.Wait())
	kept, streams := r.cached(r.stream)
	require.Same(t, followed, kept)
	require.LessOrEqual(t, streams, core.MaxIdleStreams)

	evicted := 0
	for _, r.stream = range ids[0] {
		if st, _ := r.cached(r.stream); st == nil {
			evicted++
			r.ok(r.put("p", 1, 0, "a", "b"))
			require.Len(t, r.all(), 2)
		}
	}
	require.Positive(t, evicted)
	r.reopen()
	_, streams = r.cached(r.stream)
	require.Zero(t, streams, "opening reads no stream")
}
