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
