package core

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// A watched is a watermark that a test moves one record at a time, inside a synctest bubble.
type watched struct {
	Watermark
	tails Tails
	head  index.Head
}

func newWatched() *watched {
	w := &watched{tails: Tails{Budget: 1 << 20}}
	w.Show(&w.tails, &w.head, nil)
	return w
}

func (w *watched) add() {
	w.head.End++
	w.Show(&w.tails, &w.head, []streambed.Record{{Offset: w.head.End - 1}})
	synctest.Wait()
}

// follow starts a follower, which calls took after each look at the stream. It returns the end that was last seen.
func (w *watched) follow(ctx context.Context, took func()) (end *int64) {
	end = new(int64)
	go func() {
		_ = w.Watch(ctx, context.Background(), &w.tails, func(ctx context.Context) error {
			if ctx.Err() == nil {
				*end = w.Snapshot().End
			}
			return ctx.Err()
		}, func() (goOn, again bool) {
			took()
			return true, false
		})
	}()
	synctest.Wait()
	return end
}

func TestTheTailIsKeptOnlyForAFollowerThatIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched()
		w.follow(t.Context(), func() {})
		w.add()
		w.add()
		require.Len(t, w.Snapshot().Tail, 1)

		resume := make(chan struct{})
		end := w.follow(t.Context(), func() { <-resume })
		w.add()
		w.add()
		require.Len(t, w.Snapshot().Tail, 3)

		close(resume)
		synctest.Wait()
		require.EqualValues(t, 4, *end)
		w.add()
		require.Len(t, w.Snapshot().Tail, 1)
		require.EqualValues(t, RecordBytes, w.tails.Bytes.Load())
	})
}

func TestAFollowerThatLeavesIsForgottenAndTheRestAreWoken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched()
		var ends []*int64
		var leaves []context.CancelFunc
		for range 6 {
			ctx, leave := context.WithCancel(t.Context())
			ends, leaves = append(ends, w.follow(ctx, func() {})), append(leaves, leave)
		}
		for _, i := range []int{0, 5, 2} {
			leaves[i]()
			synctest.Wait()
		}
		require.Len(t, w.waiting, 3)
		w.add()
		for i, want := range []int64{0, 1, 0, 1, 1, 0} {
			require.Equal(t, want, *ends[i], i)
		}
	})
}
