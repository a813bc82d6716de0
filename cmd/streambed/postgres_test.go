//go:build postgres

package main

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/internal/pgserver"
)

func startPostgres(t *testing.T) (*pgserver.Server, string) {
	db, err := pgserver.Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Remove()) })
	return db, pgserver.URL(db)
}

func TestPostgresScripts(t *testing.T) {
	t.Parallel()
	_, url := startPostgres(t)
	for _, script := range []string{"append", "describe", "ls", "naming", "rm", "tail", "truncate"} {
		t.Run(script, func(t *testing.T) {
			url, scripts := url+"&schema="+script, t.TempDir()
			text, err := os.ReadFile("testdata/store/" + script + ".txtar")
			require.NoError(t, errors.Join(err, os.WriteFile(filepath.Join(scripts, script+".txtar"), text, 0o600)))
			shell{t: t}.ok("migrate", "--from", newStore(t, seed), "--to", url)
			runScripts(t, scripts, func() []string { return []string{"STREAMBED_POSTGRES=" + url} })
		})
	}
}

func TestMigrateToPostgresAndBack(t *testing.T) {
	t.Parallel()
	db, url := startPostgres(t)
	sh, dir, back := shell{t: t}, newStore(t, seed), filepath.Join(t.TempDir(), "back")
	sh.feed(numbers(0, 20_000), "append", "--dir", dir, "numbers").exits(exitDone)
	streams, records := sh.ok("ls", "--json", "--dir", dir), sh.ok("tail", "--json", "--from", "0", "numbers", "--dir", dir)
	require.Contains(t, sh.fails(exitNotFound, "ls", "--postgres", url), "holds no store")
	sh.fails(exitNotFound, "migrate", "--from", url, "--to", back)
	require.NotContains(t, sh.fails(exitUsage, "migrate", "--from", dir, "--to", "pg"+url), db.Password)

	running := serve(t, dir, "--grpc", ":0")
	require.Contains(t, sh.fails(exitUnavailable, "migrate", "--from", dir, "--to", url), "stop the process")
	running.signal(syscall.SIGTERM).exits(exitDone)
	said := sh.ok("migrate", "--from", dir, "--to", url)
	said += sh.fails(exitUnavailable, "ls", "--dir", dir)
	require.Contains(t, said, "has been migrated to postgres://"+db.Address)
	require.Equal(t, streams, sh.ok("ls", "--json", "--postgres", url))
	require.Contains(t, sh.ok("verify", "--postgres", url), "no damage")
	require.Contains(t, sh.fails(exitFailed, "backup", back, "--postgres", url), "PostgreSQL's own tools")

	running = servePostgres(t, url)
	require.Contains(t, sh.fails(exitUnavailable, "migrate", "--from", url, "--to", back), "stop every worker")
	running.signal(syscall.SIGTERM).exits(exitDone)
	said += sh.ok("migrate", "--json", "--from", url, "--to", back)
	said += sh.fails(exitUnavailable, "serve", "--postgres", url, "--grpc", ":0")
	require.Equal(t, streams, sh.ok("ls", "--json", "--dir", back))
	require.Equal(t, records, sh.ok("tail", "--json", "--from", "0", "numbers", "--dir", back))
	require.NotContains(t, said+running.stderr.String(), db.Password)
}

func servePostgres(t *testing.T, url string) *server {
	return shell{t, []string{"STREAMBED_POSTGRES=" + url}}.servePostgres()
}

// servePostgres serves the database that the shell's variables name.
func (sh shell) servePostgres() *server {
	s := sh.prepareServer("", anyPorts...)
	s.Args = slices.DeleteFunc(s.Args, func(arg string) bool { return arg == "--dir" || arg == "" })
	return s.ready()
}

func TestServersSharePostgres(t *testing.T) {
	t.Parallel()
	db, url := startPostgres(t)
	require.Contains(t, shell{t: t}.ok("init", "--postgres", url), "Made store")
	one, two := servePostgres(t, url), servePostgres(t, url)
	one.shell().feed("before\n", "append", "--text", "s").exits(exitDone)
	tail := two.shell().start("tail", "-f", "s")
	tail.stdout.await(t, "before")

	require.NoError(t, db.Kill())
	appending := one.shell().feed("during\n", "append", "--text", "s")
	one.stderr.await(t, "PostgreSQL is unavailable")
	require.NoError(t, db.Restart(t.Context()))
	// A command that cannot reach the store at its start gives up.
	if appending.wait() != 0 {
		one.shell().feed("during\n", "append", "--text", "s").exits(exitDone)
	}
	tail.stdout.await(t, "during")
	require.Equal(t, 1, strings.Count(tail.stdout.String(), "during"))

	metrics := two.open(http.MethodGet, "/metrics", "")
	text, err := io.ReadAll(metrics.Body)
	require.NoError(t, errors.Join(err, metrics.Body.Close()))
	require.Contains(t, string(text), "streambed_healthy 1")
	require.NotContains(t, string(text), "streambed_store_bytes")
	tail.signal(os.Interrupt)
}

func TestPostgresBehindPgBouncer(t *testing.T) {
	t.Parallel()
	db, direct := startPostgres(t)
	pooler, err := db.Pooler(t.Context(), "transaction")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pooler.Remove()) })
	sh, url := shell{t: t}, pgserver.URL(pooler)
	refusal := sh.fails(exitUsage, "init", "--postgres", url)
	require.Contains(t, refusal, "PgBouncer")
	require.Contains(t, refusal, "--postgres-direct")
	require.Contains(t, sh.ok("init", "--postgres", url, "--postgres-direct", direct), "Made store")

	both := shell{t, []string{"STREAMBED_POSTGRES=" + url, "STREAMBED_POSTGRES_DIRECT=" + direct}}
	running := both.servePostgres()
	running.shell().feed("first\n", "append", "--text", "s").exits(exitDone)
	tail := running.shell().start("tail", "-f", "s")
	tail.stdout.await(t, "first")
	both.feed("second\n", "append", "--text", "s").exits(exitDone)
	tail.stdout.await(t, "second")
	tail.signal(os.Interrupt)
}
