package devserver_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed/internal/devserver"
)

func TestServesWithSettingsUntilStopped(t *testing.T) {
	server, err := devserver.Start(t.Context(), t.Output(), "limit.blobSize.warn=100", "limit.blobSize.error=100")
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Stop() })
	c, err := client.DialContext(t.Context(), server.ClientOptions())
	require.NoError(t, err)
	defer c.Close()

	options := client.StartWorkflowOptions{TaskQueue: "idle"}
	_, err = c.ExecuteWorkflow(t.Context(), options, "Small", []byte{})
	require.NoError(t, err)
	_, err = c.ExecuteWorkflow(t.Context(), options, "Large", make([]byte, 200))
	require.ErrorContains(t, err, "exceeds")

	require.NoError(t, server.Stop())
	_, err = client.DialContext(t.Context(), server.ClientOptions())
	require.ErrorContains(t, err, "failed reaching server")
}

func TestCancelledStartFails(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := devserver.Start(ctx, t.Output())
	require.ErrorIs(t, err, context.Canceled)
}

func TestRestoreTakesTheServerBackInTime(t *testing.T) {
	ctx, backup := t.Context(), t.TempDir()
	server, err := devserver.StartRestorable(ctx, t.TempDir(), t.Output())
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Stop() })
	c, err := client.DialContext(ctx, server.ClientOptions())
	require.NoError(t, err)
	defer c.Close()
	start := func(id string) {
		_, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: id, TaskQueue: "idle"}, "Idle")
		require.NoError(t, err)
	}

	start("kept")
	require.NoError(t, server.Backup(ctx, backup))
	start("lost")
	require.NoError(t, server.Restore(ctx, backup))
	_, err = c.DescribeWorkflow(ctx, "kept", "")
	require.NoError(t, err)
	_, err = c.DescribeWorkflow(ctx, "lost", "")
	require.ErrorContains(t, err, "not found")
}
