package channel_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/protocol"
)

// The clock is a false one, so that hours pass at once.
func TestAChannelGoesAnHourAfterItsLastListener(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		store, err := engine.Open("streams", engine.Options{FS: vfs.NewMem()})
		require.NoError(t, err)
		defer func() { require.NoError(t, store.Close()) }()
		stream, err := store.Create(ctx, streambed.Name{Owner: streambed.OwnerWorkflow, ID: "w", Run: "r"}, streambed.CreateOptions{})
		require.NoError(t, err)
		hub, address := channel.NewHub(store, nil), channel.Address{Name: "c"}
		inbox := hub.NewInbox(&stream)
		defer inbox.Close()
		joined, err := inbox.Update(ctx, "r", protocol.Listening{Channels: []protocol.Subscription{{Channel: "c", Number: 1}}})
		require.NoError(t, err)
		require.True(t, joined)
		for counter := range int64(3) {
			_, err := hub.Notify(ctx, address, channel.Notification{Counter: counter + 1})
			require.NoError(t, err)
		}
		time.Sleep(3 * time.Hour)
		batch, err := inbox.Next()
		require.NoError(t, err)
		require.Len(t, batch.Items, 1)
		require.EqualValues(t, 3, batch.Items[0].Notification.Counter)
		require.True(t, inbox.Outrun())

		_, err = inbox.Update(ctx, "r", protocol.Listening{Acked: 1})
		require.NoError(t, err)
		time.Sleep(59 * time.Minute)
		_, err = hub.Describe(ctx, address)
		require.NoError(t, err)
		time.Sleep(3 * time.Minute)
		_, err = hub.Describe(ctx, address)
		require.ErrorIs(t, err, streambed.ErrNotFound)
	})
}
