package inflight

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

const huge = 1 << 30

func TestLargeRequestsWaitAndSmallOnesPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		share := newShare(1<<20, 4<<20)
		all, err := share.Hold(t.Context(), huge)
		require.NoError(t, err, "a request larger than its pool runs alone")
		_, err = share.Hold(t.Context(), smallBytes+1)
		require.ErrorIs(t, err, ErrBusy)
		_, ok := share.TryHold(smallBytes)
		require.True(t, ok)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = share.Hold(ctx, huge)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		all.Shrink(1 << 20)
		_, ok = share.TryHold(3<<20 + 1)
		require.False(t, ok)
		all.Release()
		all.Release()
		_, ok = share.TryHold(4 << 20)
		require.True(t, ok)
	})
}

func TestOnlyAClientThatStallsWhileOthersWaitIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		share := newShare(0, 1<<20)
		hold, _ := share.TryHold(huge)
		var dropped atomic.Bool
		hold.Watch(time.Second, func() { dropped.Store(true) })
		time.Sleep(time.Minute + time.Millisecond)
		require.False(t, dropped.Load(), "nobody waits")

		go func() { _, _ = share.Await(t.Context(), huge) }()
		for range 100 {
			hold.Moved()
			time.Sleep(time.Second / 2)
		}
		require.False(t, dropped.Load(), "it keeps moving")
		time.Sleep(2 * time.Second)
		require.True(t, dropped.Load())
		hold.Release()
	})
}

func TestAResponseWithNoRoomIsMadeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := &Budget{Reading: newShare(0, PageBytes), Sending: newShare(0, 1<<20)}
		sending, _ := budget.Sending.TryHold(huge)
		time.AfterFunc(time.Second, func() {
			// The reader that waits must have left room for this.
			if reading, ok := budget.Reading.TryHold(huge); ok {
				reading.Release()
				sending.Release()
			}
		})
		tries := 0
		response, room, err := Load(t.Context(), budget, func(*Hold) (int, int, error) {
			tries++
			return tries, 1 << 20, nil
		})
		require.NoError(t, err)
		require.Equal(t, 2, response)
		require.NotNil(t, room)
	})
}

func TestServersWithOneSettingShareABudget(t *testing.T) {
	require.Same(t, Shared(DefaultBytes), Shared(DefaultBytes))
	require.NotSame(t, Shared(DefaultBytes), Shared(2*DefaultBytes))
	require.NotSame(t, Shared(0), Shared(0))
}
