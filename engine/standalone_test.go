package engine

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

func TestAWriteOfEntriesAloneIsOneKeyEvenIfTheStreamCanExpire(t *testing.T) {
	tx := &index.Tx{Now: time.Now()}
	stream := index.Create(tx, streambed.StreamID{1}, streambed.Name{ID: "s"}, streambed.CreateOptions{Expiry: streambed.Expiry{Idle: time.Hour}})
	write := func(at time.Time) (keys int) {
		*tx = index.Tx{Now: at}
		_, err := stream.Write(tx, &streambed.WriteRequest{Entries: bodies("a")})
		require.NoError(t, err)
		require.False(t, stream.Head.Expired(at.Add(time.Hour)))
		require.True(t, stream.Head.Expired(at.Add(time.Hour+2*time.Minute)))
		return len(tx.Writes)
	}
	require.Equal(t, 1, write(tx.Now.Add(time.Second)))
	require.Equal(t, 2, write(tx.Now.Add(10*time.Minute)), "the later expiry is saved with it")
	require.Equal(t, 1, write(tx.Now.Add(time.Second)))
}

func TestAFullDiskRefusesOnlyWritesThatAddRecords(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	store, err := Open(dir, Options{})
	require.NoError(t, err)
	info, err := store.Create(ctx, streambed.Name{ID: "s"}, streambed.CreateOptions{})
	require.NoError(t, err)
	req := streambed.WriteRequest{Stream: info.ID, Producer: "p", Attempt: 1, Entries: bodies("a")}
	_, err = store.Write(ctx, req)
	require.NoError(t, errors.Join(err, store.Close()))

	// The floor is above all that is free, and the part of it that tables leave alone is not.
	free, known := store.space.free()
	require.True(t, known)
	store, err = Open(dir, Options{MinFreeBytes: 4 * free, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer func() { require.NoError(t, store.Close()) }()
	result, err := store.Write(ctx, req)
	require.NoError(t, err)
	require.True(t, result.Repeat)
	req.Number++
	_, err = store.Write(ctx, req)
	require.ErrorAs(t, err, new(*streambed.NoSpaceError))
	_, err = store.Create(ctx, streambed.Name{ID: "other"}, streambed.CreateOptions{Entries: bodies("a")})
	require.ErrorAs(t, err, new(*streambed.NoSpaceError))
	_, err = store.Lookup(ctx, streambed.Name{ID: "other"})
	require.ErrorIs(t, err, streambed.ErrNotFound)
	req.Entries, req.Close = nil, streambed.Failed
	_, err = store.Write(ctx, req)
	require.NoError(t, err)
}
