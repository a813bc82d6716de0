package main

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// damagedStore has a flipped bit on disk in the second of the three records of stream "hurt".
func damagedStore(t *testing.T) string {
	noise := make([]byte, 300<<10)
	_, _ = rand.Read(noise)
	dir := newStore(t, func(s *seeder) {
		s.create(streambed.Name{ID: "hurt"})
		for i, producer := range []string{"p", "q", "r"} {
			s.put(producer, 1, streambed.Entry{Body: noise[i*100<<10:][:100<<10]})
		}
		// A checkpoint, so that loading the stream does not read its records.
		require.NoError(t, s.CloseStream(t.Context(), s.id, streambed.Completed))
	})
	inDir(t, dir).ok("verify")
	tables, err := filepath.Glob(filepath.Join(dir, "pebble", "*.sst"))
	require.NoError(t, err)
	for _, table := range tables {
		data, err := os.ReadFile(table)
		require.NoError(t, err)
		if at := bytes.Index(data, noise[150<<10:][:32]); at >= 0 {
			data[at] ^= 1
			require.NoError(t, os.WriteFile(table, data, 0o600))
			return dir
		}
	}
	require.FailNow(t, "no table has the record")
	return ""
}

func TestDamagedRecords(t *testing.T) {
	bothWays(t, func(t *testing.T, via reach) {
		sh := via(t, damagedStore(t))
		verify := sh.start("verify").exits(exitDamaged)
		require.Regexp(t, `(?m)^The store's files: .*\n^Stream \S+ \(hurt\), offset`, verify.stdout.String())
		require.Contains(t, verify.stderr.String(), "restore a backup")
		require.Contains(t, sh.start("verify", "--json").exits(exitDamaged).stdout.String(), `"name":{"id":"hurt"}`)
		require.Contains(t, sh.fails(exitDamaged, "tail", "hurt"), "is corrupt in offsets")
		require.Contains(t, sh.start("describe", "hurt").exits(exitDamaged).stdout.String(), "base 0, end 3")

		backup := filepath.Join(t.TempDir(), "backup")
		sh.ok("backup", backup)
		require.Contains(t, sh.fails(exitDamaged, "restore", backup, "--dir", t.TempDir()), "try an earlier one")
		sh.ok("rm", "hurt", "--yes")
	})
}

func TestAStreamWithDamagedStateCanBeRemoved(t *testing.T) {
	bothWays(t, func(t *testing.T, via reach) {
		var ids []streambed.StreamID
		dir := newStore(t, func(s *seeder) {
			for _, name := range []streambed.Name{{ID: "a"}, {ID: "b"}, workflowName("default", "c", "run"), workflowName("default", "d", "hurt")} {
				s.create(name)
				ids = append(ids, s.id)
			}
			s.create(workflowName("default", "d", "sound"))
		})
		db, err := pebble.Open(filepath.Join(dir, "pebble"), &pebble.Options{Logger: quietPebble{t}})
		require.NoError(t, err)
		for _, id := range ids {
			require.NoError(t, db.Set(append(index.StreamSpan(id).Lo, 'h'), []byte("not a head"), pebble.Sync))
		}
		require.NoError(t, db.Close())

		sh := via(t, dir)
		require.Regexp(t, `(?m)^damaged .* a\ndamaged .* b\ndamaged .* -w c -r run$`, sh.ok("ls"))
		sh.fails(exitDamaged, "describe", "a")
		sh.fails(exitDamaged, "truncate", "a", "--keep", "0", "--yes")
		require.Contains(t, sh.fails(exitRefused, "rm", "a", "--yes"), "state is damaged")
		sh.ok("rm", "a", "--yes", "--force")
		sh.ok("rm", "--stream-id", ids[1].String(), "--yes", "--force")
		sh.ok("rm", "-w", "c", "--yes", "--force")
		// The damaged one may be the newest, or have the run.
		require.Contains(t, sh.fails(exitDamaged, "describe", "-w", "d"), `(run "hurt")`)
		sh.fails(exitDamaged, "describe", "-w", "d", "-r", "later")
		sh.ok("rm", "-w", "d", "-r", "sound", "--yes", "--force")
		sh.ok("rm", "-w", "d", "-r", "hurt", "--yes", "--force")
		require.Empty(t, sh.ok("ls"))
		sh.ok("verify")
	})
}

type quietPebble struct{ *testing.T }

func (quietPebble) Infof(string, ...any) {}
