package engine

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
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
	formattest.Remove(t, formatVersion, dir)
	s := openSample(t, dir)
	formattest.Write(t, s, dir+".txt", func() {
		require.NoError(t, s.db.Compact(t.Context(), []byte{0}, []byte{0xff}, false))
	}, func() formattest.Store {
		require.NoError(t, s.Close())
		s = openSample(t, dir)
		return s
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
			formattest.Check(t, func() formattest.Store { return openSample(t, copySample(t, version)) }, version, samplePath(version)+".txt")
		})
	}
}

func formatOf(t *testing.T, dir string) int {
	version, err := checkFormat(vfs.Default, dir)
	require.NoError(t, err)
	return version
}

func TestOpeningKeepsOlderReleasesOut(t *testing.T) {
	dir := copySample(t, 1)
	openSample(t, dir)
	require.Equal(t, formatVersion, formatOf(t, dir))
}

func TestAnOlderFormatIsReadAndCopiedAsItIs(t *testing.T) {
	ctx, options, restored, backup := t.Context(), sampleOptions, t.TempDir(), t.TempDir()
	require.NoError(t, Restore(ctx, copySample(t, 1), restored, options))
	options.DeferUpgrade = true
	s, err := Open(restored, options)
	require.NoError(t, err)
	defer func() { require.NoError(t, s.Close()) }()
	found, err := s.Verify(ctx)
	require.NoError(t, err)
	require.Empty(t, found)
	info, err := s.Lookup(ctx, streambed.Name{ID: "document"})
	require.NoError(t, err)
	require.NoError(t, second(s.Inspect(ctx, streambed.InspectRequest{Stream: info.ID})))
	require.NoError(t, s.Backup(ctx, backup))
	require.Equal(t, []int{1, 1}, []int{formatOf(t, restored), formatOf(t, backup)})

	require.NoError(t, s.Truncate(ctx, info.ID, 1))
	require.Equal(t, formatVersion, formatOf(t, restored), "a write upgrades it")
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
