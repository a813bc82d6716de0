//go:build postgres

package fuzz

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/internal/pgserver"
	"github.com/streambed/streambed/postgres"
	"github.com/streambed/streambed/protocol"
)

func init() {
	chaosSharedStores["postgres"] = func(t *testing.T, url string) protocol.Store { return openChaosPostgres(t, url) }
}

func openChaosPostgres(t *testing.T, url string) *postgres.Store {
	store, err := postgres.Open(t.Context(), url, postgres.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func TestChaosOnPostgres(t *testing.T) {
	server, err := pgserver.Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Remove()) })
	url := pgserver.URL(server)
	runSharedChaos(t, openChaosPostgres(t, url), chaosWorker{Kind: "postgres", Store: url})
}
