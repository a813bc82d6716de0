//go:build postgres

package provider_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/internal/pgserver"
	"github.com/streambed/streambed/provider"
)

func TestPostgresFailoverToAnAsynchronousStandby(t *testing.T) {
	primary := startPostgres(t)
	standby, err := primary.Standby(t.Context(), "late")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, standby.Remove()) })
	store := openPostgres(t, pgserver.URL(primary, standby))
	t.Cleanup(func() { require.NoError(t, store.Close()) })

	var r *rig
	var producer *provider.Producer[string]
	goBackInTime(t, timeMachine{
		start: func(options ...option) *rig {
			r = newRig(t, append(options, onStore(store))...).serve(runScenario, writeHalves)
			return r
		},
		// The standby falls behind here, and the primary goes on acknowledging commits.
		backUp: func() {
			producer = r.standaloneProducer()
			require.NoError(t, primary.Await(r.ctx, "bool_or(flush_lsn >= pg_current_wal_flush_lsn()) is true from pg_stat_replication"))
			standby.Stop()
			require.NoError(t, second(producer.Append(r.ctx, "lost")))
		},
		restore: func() *rig {
			require.NoError(t, primary.Kill())
			require.NoError(t, standby.Restart(r.ctx))
			require.NoError(t, standby.Query(r.ctx, "select pg_promote()"))
			r.requireProducerIsTold(producer)
			return r
		},
	})
}
