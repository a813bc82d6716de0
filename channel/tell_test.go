package channel_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/engine"
)

// A run takes batches, and asks for a pause of as many minutes as its load.
type run chan channel.Batch

func (r run) Send(_ context.Context, _ string, batch streambed.ChannelBatch) error {
	parsed, err := channel.ParseBatch(batch.Data)
	r <- parsed
	return err
}

func (run) Pause(load int64) time.Duration { return time.Duration(load) * time.Minute }

// The clock is a false one, so that hours pass at once.
func TestALoadedRunIsPacedAndAnIdleChannelGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		store, err := engine.Open("streams", engine.Options{FS: vfs.NewMem()})
		require.NoError(t, err)
		defer func() { require.NoError(t, store.Close()) }()
		stream, err := store.Create(ctx, streambed.Name{Owner: streambed.OwnerWorkflow, ID: "w", Run: "r"}, streambed.CreateOptions{})
		require.NoError(t, err)
		hub, address, tasks := channel.NewHub(store, nil), channel.Address{Name: "c"}, int64(0)
		state := func(listening streambed.Listening) {
			tasks++
			task := streambed.Task{ID: fmt.Sprint(tasks), Run: "r", Started: tasks}
			require.NoError(t, store.Stage(ctx, stream.ID, task, streambed.Effects{Listening: &listening}))
			_, err := store.Promote(ctx, stream.ID, task)
			require.NoError(t, err)
		}
		notify := func(counter int64) {
			_, err := hub.Notify(ctx, address, channel.Notification{Counter: counter})
			require.NoError(t, err)
			synctest.Wait()
		}

		state(streambed.Listening{Channels: []streambed.Subscription{{Channel: "c", Number: 1}}})
		batches, ended := make(run, 1), make(chan error)
		go func() { ended <- hub.TellRun(ctx, &stream, batches) }()
		notify(1)
		require.EqualValues(t, 1, (<-batches).Items[0].Notification.Counter)
		sent := time.Now()
		state(streambed.Listening{Acked: 1, Load: 180, Channels: []streambed.Subscription{{Channel: "c", Number: 1, Accepted: 1}}})
		notify(2)
		notify(3)
		require.EqualValues(t, 3, (<-batches).Items[0].Notification.Counter)
		require.Equal(t, 3*time.Hour, time.Since(sent).Round(time.Minute))

		state(streambed.Listening{Acked: 2})
		require.NoError(t, <-ended)
		time.Sleep(59 * time.Minute)
		_, err = hub.Describe(ctx, address)
		require.NoError(t, err)
		time.Sleep(3 * time.Minute)
		_, err = hub.Describe(ctx, address)
		require.ErrorIs(t, err, streambed.ErrNotFound)
	})
}
