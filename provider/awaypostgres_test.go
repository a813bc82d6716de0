//go:build postgres

package provider_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/internal/pgserver"
)

func TestAWorkerStartsWhilePostgresIsAway(t *testing.T) {
	t.Parallel()
	server := startPostgres(t)
	server.Stop()
	store := openPostgres(t, pgserver.URL(server))
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	startsWhileAway(t, store, func() { require.NoError(t, server.Restart(t.Context())) })
}
