package engine

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/internal/formattest"
	"github.com/streambed/streambed/internal/move"
)

var sampleOptions = Options{MemoryBytes: 4 << 20, MinFreeBytes: -1, Logger: slog.New(slog.DiscardHandler)}

func samplePath(version int) string { return filepath.Join("testdata", fmt.Sprint("format", version)) }

func openSample(t *testing.T, dir string) *Store {
	s, err := Open(dir, sampleOptions)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func copySample(t *testing.T, version int) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(samplePath(version))))
	return dir
}

// writeSample leaves some of the sample in a compressed table, and the rest in the log alone.
func writeSample(t *testing.T, dir string) {
	require.NoDirExists(t, dir, "a sample is never written again")
	s := openSample(t, dir)
	formattest.Write(t, s, dir+".txt", func() {
		require.NoError(t, s.db.Compact(t.Context(), []byte{0}, []byte{0xff}, false))
	})
	require.NoError(t, s.Close())
	// Opening needs neither the lock nor the logs that Pebble keeps to use again.
	logs, err := filepath.Glob(filepath.Join(dir, pebbleDir, "*.log"))
	require.NoError(t, err)
	for _, path := range append(logs[:len(logs)-1], filepath.Join(dir, pebbleDir, "LOCK")) {
		require.NoError(t, os.Remove(path))
	}
}

func TestEveryFormatOpensWhole(t *testing.T) {
	if *formattest.Asked {
		writeSample(t, samplePath(formatVersion))
	}
	for version := 1; version <= formatVersion; version++ {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			formattest.Check(t, openSample(t, copySample(t, version)), samplePath(version)+".txt")
		})
	}
}

// No sample can hold these, since a store that has one does not open.
func TestTheMarksOfFormat1AreHeeded(t *testing.T) {
	for mark, want := range map[string]error{
		`{"move":"M","store":"S","from":"elsewhere"}`: move.ErrUnfinished,
		`{"move":"M","store":"S","to":"elsewhere"}`:   move.ErrLeft,
	} {
		dir := copySample(t, 1)
		s := openSample(t, dir)
		require.NoError(t, s.db.Set([]byte("m"), []byte(mark), nil))
		require.NoError(t, s.Close())
		_, err := Open(dir, sampleOptions)
		require.ErrorIs(t, err, want)
		require.ErrorContains(t, err, "elsewhere")
	}
}
