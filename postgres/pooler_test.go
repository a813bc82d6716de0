//go:build postgres

package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/pgserver"
	"github.com/streambed/streambed/storetest"
)

func startPooler(t *testing.T, behind *pgserver.Server, mode string) *pgserver.Server {
	pooler, err := behind.Pooler(t.Context(), mode)
	require.NoError(t, err, "apt-get install pgbouncer")
	t.Cleanup(func() { require.NoError(t, pooler.Remove()) })
	return pooler
}

func openPooled(t *testing.T, url string, direct *pgserver.Server) *Store {
	s, err := Open(t.Context(), url, Options{DirectURL: pgserver.URL(direct), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func TestPgBouncerConformance(t *testing.T) {
	t.Parallel()
	pooler := startPooler(t, server, "transaction")
	storetest.Run(t, func(t *testing.T) func() streambed.Store {
		url := newURL(pooler)
		return func() streambed.Store { return openPooled(t, url, server) }
	})
}

// requireNotified checks that one process learns of another's append from a notification. Polling names no commit.
func requireNotified(t *testing.T, writer, follower *Store) {
	id := create(t, writer, "s")
	seen := follow(t, follower, id)
	put(t, writer, id, 0, "a")
	require.Equal(t, "a", next(t, seen))
	st := follower.streams.Get(id)
	defer st.Release()
	sequence := int64(0)
	require.Eventually(t, func() bool {
		// A poll can come between a commit and its notification, so one append may not show it.
		sequence++
		if _, err := writer.Append(t.Context(), request(id, sequence, "b")); err != nil || <-seen != "b" {
			return false
		}
		st.mu.Lock()
		defer st.mu.Unlock()
		return st.announced == st.version.newest()
	}, wait, tick)
}

func TestPgBouncerWithAUsersPool(t *testing.T) {
	t.Parallel()
	pooler := startPooler(t, server, "transaction")
	for _, mode := range []pgx.QueryExecMode{
		pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec, pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
	} {
		config, err := pgxpool.ParseConfig(pgserver.URL(pooler))
		require.NoError(t, err)
		config.ConnConfig.DefaultQueryExecMode = mode
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		require.NoError(t, err)
		t.Cleanup(pool.Close)
		var stores [2]*Store
		for i := range stores {
			stores[i], err = New(t.Context(), pool, Options{Schema: "pooled " + mode.String(), DirectURL: pgserver.URL(server)})
			require.NoError(t, err, mode)
			t.Cleanup(func() { require.NoError(t, stores[i].Close()) })
		}
		requireNotified(t, stores[0], stores[1])
		verify(t, stores[1])
	}

	// The pooler's sessions go on to serve other programs. Open transactions hold every one of them.
	for range 16 {
		conn, err := pgx.Connect(t.Context(), pgserver.URL(pooler)+"&default_query_exec_mode=exec")
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, conn.Close(context.Background())) })
		require.NoError(t, second(conn.Exec(t.Context(), "begin")))
		var left []string
		require.NoError(t, conn.QueryRow(t.Context(), `select array(
			select statement from pg_prepared_statements union all
			select pg_listening_channels() union all
			select 'an advisory lock' from pg_locks where locktype = 'advisory' and pid = pg_backend_pid() union all
			select name from pg_settings where source = 'session' and name <> 'application_name' and name not like 'transaction%')`).Scan(&left))
		require.Empty(t, left)
	}
}

func TestPgBouncerInSessionModeNeedsNoDirectURL(t *testing.T) {
	t.Parallel()
	url := newURL(startPooler(t, server, "session"))
	requireNotified(t, open(t, url), open(t, url))
}

func TestPgBouncerIsRefusedByName(t *testing.T) {
	t.Parallel()
	pooler := startPooler(t, server, "transaction")
	url := newURL(pooler)
	for name, try := range map[string]func(context.Context) error{
		"by default": func(ctx context.Context) error { return second(Open(ctx, url, Options{})) },
		"with no prepared statements": func(ctx context.Context) error {
			return second(Open(ctx, url+"&default_query_exec_mode=exec", Options{}))
		},
		"as the direct URL": func(ctx context.Context) error { return second(Open(ctx, url, Options{DirectURL: url})) },
		"for a migration":   func(ctx context.Context) error { return second(OpenKeys(ctx, url, Options{})) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			err := try(t.Context())
			require.ErrorIs(t, err, ErrPooler)
			require.ErrorContains(t, err, "PgBouncer")
			require.ErrorIs(t, second(Open(t.Context(), url, Options{DirectURL: pgserver.URL(server), MustExist: true})), ErrNoStore)
		})
	}
}

func TestPgBouncerDirectURLMustLeadToTheSameStore(t *testing.T) {
	t.Parallel()
	url := newURL(startPooler(t, server, "transaction"))
	require.NoError(t, server.Query(t.Context(), "create database elsewhere"))
	for direct, want := range map[string]string{
		strings.Replace(pgserver.URL(server), "/postgres?", "/elsewhere?", 1):      "holds no store",
		fmt.Sprintf("postgres://postgres:hunter2%%zz@%s/postgres", server.Address): "the direct URL",
	} {
		_, err := Open(t.Context(), url, Options{DirectURL: direct})
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestPgBouncerThroughARestartOfTheServer(t *testing.T) {
	t.Parallel()
	db, err := pgserver.Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Remove()) })
	url := newURL(startPooler(t, db, "transaction"))
	writer, follower := openPooled(t, url, db), openPooled(t, url, db)
	id := create(t, writer, "before")
	seen := follow(t, follower, id)
	require.ErrorIs(t, second(OpenKeys(t.Context(), pgserver.URL(db), Options{Schema: writer.schema})), ErrInUse)

	require.NoError(t, db.Kill())
	appended := make(chan error, 1)
	go func() { appended <- second(writer.Append(t.Context(), request(id, 0, "a"))) }()
	require.NoError(t, db.Restart(t.Context()))
	require.NoError(t, next(t, appended))
	require.Equal(t, "a", next(t, seen))
	requireNotified(t, writer, follower)
}
