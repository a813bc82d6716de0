//go:build postgres

package postgres

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/erasetest"
	"github.com/streambed/streambed/internal/pgserver"
)

// documentedErasure returns the statements of each block of SQL in the manual's section on erasure.
func documentedErasure(t *testing.T) (blocks [][]string) {
	text, err := os.ReadFile("../docs/postgres.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(text), "## Erasure")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range regexp.MustCompile("(?s)```sql\n(.*?)\n```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, strings.Split(match[1], "\n"))
	}
	return blocks
}

func TestWhatErasureLeavesInTheServersFiles(t *testing.T) {
	t.Parallel()
	ctx, secrets, steps := t.Context(), erasetest.New(), documentedErasure(t)
	require.Len(t, steps, 2)
	rewrite, dropLog := steps[0], steps[1]
	primary, err := pgserver.Start(ctx, "autovacuum = off", "wal_recycle = off", "wal_keep_size = 0")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, primary.Remove()) })
	standby, err := primary.Standby(ctx, "standby")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, standby.Remove()) })
	run := func(statements ...string) {
		for _, sql := range statements {
			require.NoError(t, primary.Query(ctx, sql), sql)
			// The primary keeps no log for this standby.
			var written string
			require.NoError(t, primary.Query(ctx, "select pg_current_wal_flush_lsn()::text", &written))
			require.Eventually(t, func() (replayed bool) {
				return standby.Query(ctx, "select pg_last_wal_replay_lsn() >= '"+written+"'", &replayed) == nil && replayed
			}, wait, tick)
		}
	}
	// places returns the server's folders that have a secret, once it has written all that it has in memory.
	places := func(server *pgserver.Server) (folders []string) {
		var dir string
		require.NoError(t, server.Query(ctx, "checkpoint"))
		require.NoError(t, server.Query(ctx, "show data_directory", &dir))
		for _, path := range secrets.In(t, vfs.Default, dir) {
			folder, _, _ := strings.Cut(strings.TrimPrefix(path, dir+string(filepath.Separator)), string(filepath.Separator))
			folders = append(folders, folder)
		}
		slices.Sort(folders)
		return slices.Compact(folders)
	}
	s := open(t, pgserver.URL(primary))
	kept := create(t, s, "kept")
	put(t, s, kept, 0, "a")
	secrets.Fill(t, s, 100<<10, func() {})
	run("analyze")

	// A transaction from before the erasure can still see the rows.
	old, err := pgx.Connect(ctx, pgserver.URL(primary))
	require.NoError(t, err)
	_, err = old.Exec(ctx, "begin isolation level repeatable read; select 1")
	require.NoError(t, err)
	result, err := s.Erase(ctx, secrets.Workflow())
	require.NoError(t, err)
	require.Equal(t, streambed.EraseResult{Streams: 4}, result)
	var rows int
	require.NoError(t, primary.Query(ctx, "select count(*) from (select key || value as kv from streambed.entries union all select key || value from streambed.listings) r where position('"+secrets.Text+"' in kv) > 0", &rows))
	require.Zero(t, rows)
	run(rewrite...)
	require.Equal(t, []string{"base", "pg_wal"}, places(primary))
	require.NoError(t, old.Close(ctx))

	run("vacuum")
	require.Equal(t, []string{"base", "pg_wal"}, places(primary))
	run(rewrite[0])
	require.Equal(t, []string{"base", "pg_wal"}, places(primary), "the planner's statistics have samples")
	run(rewrite...)
	require.Equal(t, []string{"pg_wal"}, places(primary))
	require.Equal(t, []string{"pg_wal"}, places(standby))
	run(dropLog...)
	require.Empty(t, places(primary))
	run("checkpoint")
	require.Empty(t, places(standby))
	require.Equal(t, []string{"a"}, bodies(t, s, kept))
	verify(t, s)
}
