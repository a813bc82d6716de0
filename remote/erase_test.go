package remote_test

import (
	"context"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/erasetest"
	"github.com/streambed/streambed/remote"
)

func TestErasureNeedsAWriteTokenAndLeavesNoFileWithTheBytes(t *testing.T) {
	t.Parallel()
	dir, ctx, secrets := t.TempDir(), testContext(t), erasetest.New()
	address := serveWith(t, open(t, dir), remote.ServerOptions{Access: tokens}).Addr().String()
	reader := dialWith(t, address, remote.Options{Token: tokens.ReadTokens[0]})
	writer := dialWith(t, address, remote.Options{Token: tokens.WriteTokens[0]})
	stream := secrets.Fill(t, writer, 200<<10, func() {})

	require.ErrorIs(t, second(reader.Erase(ctx, secrets.Workflow())), remote.ErrDenied)
	require.NotEmpty(t, secrets.In(t, vfs.Default, dir))

	followed := make(chan error, 1)
	go func() {
		for _, err := range reader.Follow(ctx, streambed.ReadRequest{Stream: stream}) {
			if err != nil {
				followed <- err
			}
		}
	}()
	result, err := writer.Erase(ctx, secrets.Workflow())
	require.NoError(t, err)
	require.Empty(t, secrets.In(t, vfs.Default, dir))
	require.Equal(t, streambed.EraseResult{Streams: 4, Scrubbed: true}, result)
	require.ErrorIs(t, <-followed, streambed.ErrErased)
}

func TestErasureWaitsForABackupThatIsBeingSent(t *testing.T) {
	t.Parallel()
	dir, ctx, secrets := t.TempDir(), testContext(t), erasetest.New()
	copied, resume := make(chan struct{}), make(chan struct{})
	store := &interrupted{Store: open(t, dir), interrupt: func() { close(copied); <-resume }}
	client := dial(t, serveWith(t, store, remote.ServerOptions{ScratchDir: dir}))
	secrets.Fill(t, client, 100, func() {})
	backedUp := make(chan error, 1)
	go func() { backedUp <- client.Backup(ctx, t.TempDir()) }()
	<-copied

	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, err := client.Erase(brief, secrets.Workflow())
	close(resume)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, second(client.Erase(ctx, secrets.Workflow())))
	require.Empty(t, secrets.In(t, vfs.Default, dir))
	require.NoError(t, <-backedUp)
}
