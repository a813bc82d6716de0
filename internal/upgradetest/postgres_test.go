//go:build postgres

package upgradetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/internal/pgserver"
	"github.com/streambed/streambed/postgres"
)

func newSchema(t *testing.T) store {
	server, err := pgserver.Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Remove()) })
	return store{"postgres", pgserver.URL(server)}
}

func TestUpgradeFromFirstReleaseOnPostgres(t *testing.T) {
	t.Parallel()
	schema := newSchema(t)
	old := first.worker(t, schema)
	chains := runToUpgrade(t, old, everyFault...)
	old.kill()
	takeOver(t, schema, chains)
}

func TestFirstReleaseStopsAtANewSchemaOnPostgres(t *testing.T) {
	t.Parallel()
	schema := newSchema(t)
	old := first.worker(t, schema)
	chains := begin(t, old)
	upgraded, err := postgres.Open(t.Context(), schema.location, postgres.Options{})
	require.NoError(t, err)
	require.NoError(t, upgraded.Close())

	_, err = first.tryWorker(t, schema)
	require.ErrorContains(t, err, "it has version 2 and this release reads 1; upgrade streambed")
	checkStopped(t, old, chains, "upgrade streambed")
	finish(t, schema, chains)
}
