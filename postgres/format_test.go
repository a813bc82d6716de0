//go:build postgres

package postgres

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/formattest"
)

func samplePath(version int) string { return filepath.Join("testdata", fmt.Sprint("version", version)) }

// schemaAt returns the statements that make a version of the schema.
func schemaAt(version int) string {
	return strings.ReplaceAll(strings.Join(migrations[:version], ";\n"), ":planned", planned)
}

// writeSample keeps a store as the statements that made its schema, and an insert for each row.
func writeSample(t *testing.T, version int) {
	formattest.Remove(t, version, samplePath(version))
	s := open(t, newURL(server))
	formattest.Write(t, s, samplePath(version)+".txt", func() {}, func() formattest.Store {
		// The table gets another file, as it does when a dump is restored.
		require.NoError(t, server.Query(t.Context(), "vacuum full "+s.quoted+".entries"))
		return s
	})
	require.NoError(t, s.Close())
	var tables []string
	require.NoError(t, server.Query(t.Context(), "select array_agg(tablename::text order by tablename) from pg_tables where schemaname = '"+s.schema+"'", &tables))
	dump := schemaAt(version) + ";\n"
	for _, table := range tables {
		var inserts string
		require.NoError(t, server.Query(t.Context(), fmt.Sprintf(
			`select coalesce(string_agg(format(E'insert into %[2]s select ($$%%s$$::%[2]s).*;\n', r), '' order by r::text), '') from %[1]s.%[2]s r`, s.quoted, table), &inserts))
		dump += inserts
	}
	require.NoError(t, os.WriteFile(samplePath(version)+".sql", []byte(dump), 0o644))
}

// loadSample returns the URL and the name of a new schema that holds a sample.
func loadSample(t *testing.T, version int) (url, schema string) {
	dump, err := os.ReadFile(samplePath(version) + ".sql")
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(string(dump), schemaAt(version)), "a migration that is released is never changed; add another")
	url = newURL(server)
	_, schema, _ = strings.Cut(url, "&schema=")
	require.NoError(t, server.Query(t.Context(), fmt.Sprintf("create schema %[1]s; set local search_path = %[1]s, pg_temp;\n%s", schema, dump)))
	return url, schema
}

func TestEveryFormatOpensWhole(t *testing.T) {
	if *formattest.Asked {
		writeSample(t, len(migrations))
	}
	for version := 1; version <= len(migrations); version++ {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			formattest.Check(t, func() formattest.Store {
				url, _ := loadSample(t, version)
				return open(t, url)
			}, version, samplePath(version)+".txt")
		})
	}
}

func TestAnUpgradeStopsAProcessOfVersion1(t *testing.T) {
	ctx := t.Context()
	url, schema := loadSample(t, 1)
	pool, err := connect(ctx, url, new(Options))
	require.NoError(t, err)
	defer pool.Close()
	conn, err := pool.Acquire(ctx)
	require.NoError(t, err)
	defer conn.Release()
	// Version 1 begins each transaction with enter, and makes each write with apply. The connection keeps both prepared.
	exec := func(statement string, args ...any) error {
		_, err := conn.Exec(ctx, strings.ReplaceAll(statement, "@", schema), args...)
		return explain(err)
	}
	enter := func() error { return exec("select * from @.enter($1)", 60_000) }
	apply := func() error { return exec("select @.apply($1"+strings.Repeat(", '{}'", 13)+")", []bool{true}) }

	_, err = Open(ctx, url, Options{NoUpgrade: true})
	require.ErrorIs(t, err, ErrFormat)
	require.NoError(t, errors.Join(apply(), exec("begin"), enter()))

	// This transaction began before the upgrade, and reads a stream after it.
	open(t, url)
	require.NoError(t, exec("select @.get(true, '', '')"))
	refusals := []error{apply()}
	require.NoError(t, exec("rollback"))
	for _, err := range append(refusals, enter(), apply()) {
		require.ErrorIs(t, err, streambed.ErrStoreFailed)
		require.ErrorContains(t, err, "upgrade streambed")
	}
}
