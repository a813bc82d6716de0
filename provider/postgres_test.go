//go:build postgres

package provider_test

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/internal/move"
	"github.com/streambed/streambed/internal/pgserver"
	"github.com/streambed/streambed/postgres"
)

// postgresVar holds the URL of the server under every rig, in the run that TestSuiteOnPostgres starts.
const postgresVar = "STREAMBED_TEST_POSTGRES"

func init() {
	if os.Getenv(postgresVar) != "" {
		otherStores["postgres"] = openMovedIn
	}
}

func startPostgres(t *testing.T, settings ...string) *pgserver.Server {
	server, err := pgserver.Start(t.Context(), settings...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Remove()) })
	return server
}

func openPostgres(t *testing.T, url string) *postgres.Store {
	store, err := postgres.Open(t.Context(), url, postgres.Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	return store
}

// migrate moves a store between a directory and PostgreSQL.
func migrate(dir move.Keys, url string, toPostgres bool) error {
	ctx := context.Background()
	keys, err := postgres.OpenKeys(ctx, url, postgres.Options{})
	if err != nil {
		return err
	}
	m := &move.Move{From: move.Side{Keys: keys}, To: move.Side{Keys: dir, Local: true}}
	if toPostgres {
		m.From, m.To = m.To, m.From
	}
	return errors.Join(m.Run(ctx), keys.Close())
}

func openKeys(t *testing.T, dir string) move.Keys {
	keys, err := engine.OpenKeys(dir, engine.Options{})
	require.NoError(t, err)
	return keys
}

// A movedIn store is in PostgreSQL while it is open, or its process has been killed, and otherwise in its directory.
type movedIn struct {
	*postgres.Store
	close func() error
}

func (s movedIn) Close() error { return s.close() }

func openMovedIn(t *testing.T, dir string) testStore {
	pointer := filepath.Join(dir, "schema")
	schema, err := os.ReadFile(pointer)
	if err != nil {
		schema = []byte("s" + strings.ToLower(rand.Text()))
	}
	url := os.Getenv(postgresVar) + "&schema=" + string(schema)
	if files, _ := os.ReadDir(dir); err != nil && len(files) > 0 {
		keys := openKeys(t, dir)
		require.NoError(t, errors.Join(migrate(keys, url, true), keys.Close(), os.RemoveAll(dir)))
	}
	keys, store := openKeys(t, dir), openPostgres(t, url)
	require.NoError(t, os.WriteFile(pointer, schema, 0o600))
	return movedIn{store, sync.OnceValue(func() error {
		return errors.Join(store.Close(), migrate(keys, url, false), keys.Close(), os.Remove(pointer))
	})}
}

// TestSuiteOnPostgres runs all the other tests again, on PostgreSQL.
func TestSuiteOnPostgres(t *testing.T) {
	server := startPostgres(t, "max_connections = 400")
	cmd := child(t, "Test.*")
	cmd.Args = append(cmd.Args, "-test.timeout=10m", "-test.skip=^(TestSuiteOn.*|TestPostgresFailover|TestMigrateMidWorkflow|TestWorkersShareStore|TestAStoreOutageOnlyDelays)$")
	cmd.Env = append(cmd.Env, storeVar+"=postgres", postgresVar+"="+pgserver.URL(server))
	mustPass(t, cmd)
}

func TestMigrateMidWorkflow(t *testing.T) {
	t.Parallel()
	wf, url := decider(streambedSubject{}), pgserver.URL(startPostgres(t))
	before := newRig(t).serve(wf)
	run := before.start()
	cursor := before.append("a", "b")
	before.awaitRead(2)
	before.eventually(func() bool { return before.describe().End == 4 }, "the decisions are published")
	// Only the run's pin keeps these now, and the new worker must replay over them.
	require.NoError(t, before.store.Truncate(before.ctx, cursor.Stream, cursor.Offset))
	require.NoError(t, before.store.Tidy(before.ctx))
	before.stopWorkers()
	before.append("c")
	id := before.store.ID()
	before.close()

	keys := openKeys(t, before.dir)
	require.NoError(t, errors.Join(migrate(keys, url, true), keys.Close()))
	_, err := engine.Open(before.dir, engine.Options{})
	require.ErrorIs(t, err, move.ErrLeft)

	store := openPostgres(t, url)
	require.Equal(t, id, store.ID())
	after := newRig(t, onStore(store), onQueue(before.queue)).serve(wf)
	after.awaitRead(3)
	after.eventually(func() bool { return after.describe().End == 6 }, "the workflow answers what came while it had no worker")
	after.append("end")
	require.Equal(t, []string{"a", "b", "c", "end"}, result[[]string](after, run))
	want := []string{"saw a", "saw b", "c", "saw c", "end", "saw end"}
	require.Equal(t, want, after.all(streambed.After(cursor)))
	require.NoError(t, after.replay("", wf))
	after.close()
	require.NoError(t, store.Close())

	dir := t.TempDir()
	keys = openKeys(t, dir)
	require.NoError(t, errors.Join(migrate(keys, url, false), keys.Close()))
	back := newRig(t, inDir(dir), onQueue(before.queue))
	require.Equal(t, want, back.all(streambed.After(cursor)))
	require.NoError(t, back.replay("", wf))
}
