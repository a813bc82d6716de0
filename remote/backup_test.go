package remote_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/remote"
)

type interrupted struct {
	*engine.Store
	interrupt func()
}

func (i *interrupted) Backup(ctx context.Context, dir string) error {
	defer i.interrupt()
	return i.Store.Backup(ctx, dir)
}

func TestABackupComesToTheClientThroughACut(t *testing.T) {
	t.Parallel()
	store, scratch, ctx := &interrupted{Store: open(t, t.TempDir())}, t.TempDir(), testContext(t)
	p := newProxy(t, serveWith(t, store, remote.ServerOptions{ScratchDir: scratch}))
	store.interrupt = sync.OnceFunc(func() { p.each((*link).close) })
	client := dialWith(t, p.address, remote.Options{})
	stream, body := create(t, client), make([]byte, 1<<20)
	_, _ = rand.Read(body)
	put(t, client, stream, streambed.Entry{Body: body})

	backup, restored := filepath.Join(t.TempDir(), "new", "monday"), t.TempDir()
	require.NoError(t, client.Backup(ctx, backup))
	require.ErrorIs(t, client.Backup(ctx, backup), fs.ErrExist)
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	require.Empty(t, left)
	require.NoError(t, fs.WalkDir(os.DirFS(backup), ".", func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		require.NoError(t, err)
		require.Zero(t, info.Mode().Perm()&0o077, path)
		return nil
	}))

	require.NoError(t, engine.Restore(ctx, backup, restored, engine.Options{}))
	copied := dial(t, serve(t, open(t, restored)))
	require.Equal(t, client.ID(), copied.ID())
	require.Equal(t, body, pull(t, copied, streambed.ReadRequest{Stream: stream})().Records[0].Body)
	damage, err := copied.Verify(ctx)
	require.NoError(t, err)
	require.Empty(t, damage)
}

type damaged struct{ echo }

func (*damaged) Verify(context.Context) ([]*streambed.CorruptError, error) {
	return filled[[]*streambed.CorruptError](new(filler)), nil
}

func TestVerifyBringsTheDamageFound(t *testing.T) {
	t.Parallel()
	found, err := dial(t, serve(t, new(damaged))).Verify(t.Context())
	require.NoError(t, err)
	require.Equal(t, filled[[]*streambed.CorruptError](new(filler)), found)
}

func TestAStoreMayLackVerifyAndBackup(t *testing.T) {
	t.Parallel()
	client, dir := dial(t, serve(t, new(echo))), t.TempDir()
	require.ErrorIs(t, second(client.Verify(t.Context())), errors.ErrUnsupported)
	require.ErrorIs(t, client.Backup(t.Context(), dir), errors.ErrUnsupported)
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}
