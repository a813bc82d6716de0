//go:build postgres

package postgres

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/internal/formattest"
)

func samplePath(version int) string { return filepath.Join("testdata", fmt.Sprint("version", version)) }

// schemaAt returns the statements that make a version of the schema.
func schemaAt(version int) string {
	return strings.ReplaceAll(strings.Join(migrations[:version], ";\n"), ":planned", planned)
}

// writeSample keeps a store as the statements that made its schema, and an insert for each row.
func writeSample(t *testing.T, version int) {
	s := open(t, newURL(server))
	formattest.Write(t, s, samplePath(version)+".txt", func() {})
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

func TestEveryFormatOpensWhole(t *testing.T) {
	if *formattest.Asked {
		writeSample(t, len(migrations))
	}
	for version := 1; version <= len(migrations); version++ {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			dump, err := os.ReadFile(samplePath(version) + ".sql")
			require.NoError(t, err)
			require.True(t, strings.HasPrefix(string(dump), schemaAt(version)), "a migration that is released is never changed; add another")
			url := newURL(server)
			_, schema, _ := strings.Cut(url, "&schema=")
			require.NoError(t, server.Query(t.Context(), fmt.Sprintf("create schema %[1]s; set local search_path = %[1]s, pg_temp;\n%s", schema, dump)))
			formattest.Check(t, open(t, url), samplePath(version)+".txt")
		})
	}
}
