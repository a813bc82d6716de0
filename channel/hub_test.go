package channel_test

import (
	"context"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/protocol"
)

// A deletingStore deletes a stream just after it has been described.
type deletingStore struct {
	protocol.Store
	doomed streambed.StreamID
}

func (s deletingStore) Describe(ctx context.Context, id streambed.StreamID) (streambed.Info, error) {
	info, err := s.Store.Describe(ctx, id)
	if err == nil && id == s.doomed {
		err = s.Delete(ctx, id)
	}
	return info, err
}

func TestAPollEndsIfItsStreamIsDeletedMeanwhile(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	store, err := engine.Open("streams", engine.Options{FS: vfs.NewMem()})
	require.NoError(t, err)
	defer func() { require.NoError(t, store.Close()) }()
	stream, err := store.Create(ctx, streambed.Name{ID: "orders"}, streambed.CreateOptions{Entries: []streambed.Entry{{Body: []byte("tea")}}})
	require.NoError(t, err)

	name, _ := channel.OfStream(stream.Name, "")
	found, err := channel.NewHub(deletingStore{store, stream.ID}, nil).Poll(ctx, channel.Address{Name: name}, channel.PollOptions{})
	require.NoError(t, err)
	require.Empty(t, found)
}
