package fuzz

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
)

var diskFlips = flag.Int("flips", 60, "bits for TestDiskDamageIsFound to flip in each kind of file")

// diskFiles returns the contents of those of Pebble's files whose names hold part, by path.
func diskFiles(t *testing.T, disk vfs.FS, part string) (paths []string, contents map[string][]byte) {
	names, err := disk.List(crashDir + "/pebble")
	require.NoError(t, err)
	slices.Sort(names)
	contents = map[string][]byte{}
	for _, name := range names {
		if path := crashDir + "/pebble/" + name; strings.Contains(name, part) && !strings.HasPrefix(name, "marker") {
			file, err := disk.Open(path)
			require.NoError(t, err)
			contents[path], err = io.ReadAll(file)
			require.NoError(t, errors.Join(err, file.Close()))
			paths = append(paths, path)
		}
	}
	return paths, contents
}

func diskFlip(t *testing.T, disk vfs.FS, path string, at int, bit int) {
	file, err := disk.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	require.NoError(t, err)
	b := make([]byte, 1)
	_, readErr := file.ReadAt(b, int64(at))
	b[0] ^= 1 << bit
	_, err = file.WriteAt(b, int64(at))
	require.NoError(t, errors.Join(readErr, err, file.Close()))
}

// diskRoomy options keep all of a test's data in the log until a flush, and then in one table and the cache.
func diskRoomy(disk vfs.FS) engine.Options {
	options := crashOptions(disk)
	options.MemoryBytes = 16 << 20
	return options
}

func (r *diskRig) verify() []*streambed.CorruptError {
	r.t.Helper()
	found, err := r.Verify(r.t.Context())
	require.NoError(r.t, err)
	return found
}

func TestDiskDamageInATableIsPlaced(t *testing.T) {
	disk := vfs.NewMem()
	r := newDiskRig(t, diskRoomy(disk))
	sound := r.another("sound")
	for i := range int64(11) {
		require.NoError(t, r.put(i))
	}
	require.Empty(t, r.verify())
	require.NoError(t, sound.put(0))
	r.requireWhole(0)
	paths, contents := diskFiles(t, disk, ".sst")
	diskFlip(t, disk, paths[0], bytes.Index(contents[paths[0]], diskEntries(5)[0].Body[500:532]), 0)

	// The cache still has the sound block.
	found := r.verify()
	require.Len(t, found, 2)
	require.ErrorContains(t, found[0], paths[0])
	placed := found[1]
	require.Equal(t, r.stream, placed.Stream)
	require.True(t, 0 < placed.From && placed.From <= 5 && 5 < placed.To && placed.To < 11, placed)

	_, err := r.readFrom(0)
	read, ok := errors.AsType[*streambed.CorruptError](err)
	require.True(t, ok, err)
	require.Equal(t, []any{r.stream, placed.From, r.next}, []any{read.Stream, read.From, read.To})
	r.requireWhole(placed.To)
	sound.requireWhole(0)
}

// A flipped bit anywhere must be refused by Open or found by Verify, and no read may be wrong or end early.
func TestDiskDamageIsFound(t *testing.T) {
	disk := vfs.NewCrashableMem()
	r := newDiskRig(t, diskRoomy(disk))
	r.short = true
	for i := range int64(150) {
		if require.NoError(t, r.put(i)); i == 2 {
			require.Empty(t, r.verify())
		}
	}
	require.NoError(t, r.Close())
	closed, backup := disk.CrashClone(vfs.CrashCloneCfg{}), disk.CrashClone(vfs.CrashCloneCfg{})
	source := newDiskRig(t, diskRoomy(backup))
	source.another("other")
	require.NoError(t, errors.Join(source.Backup(t.Context(), "backup"), source.Close(), backup.RemoveAll(crashDir)))
	require.NoError(t, engine.Restore(t.Context(), "backup", crashDir, diskRoomy(backup)))
	// Recovery starts a new manifest, whose last record is all that leads to what the log held.
	require.NoError(t, newDiskRig(t, diskRoomy(disk)).Close())
	recovered, random := disk, rand.New(rand.NewPCG(1, 1))
	for _, target := range []struct {
		disk *vfs.MemFS
		kind string
	}{{closed, ".sst"}, {closed, ".log"}, {closed, "MANIFEST"}, {recovered, "MANIFEST"}, {backup, "MANIFEST"}} {
		disk, kind := target.disk, target.kind
		paths, contents := diskFiles(t, disk, kind)
		path := paths[len(paths)-1]
		size, reported := len(contents[path]), 0
		// Headers and footers are a small share of the bytes, so they are aimed at.
		flips := []int{0, 3, 4, 5, 6, 7, 10, 11, 18, 19}
		for range *diskFlips / 2 {
			flips = append(flips, random.IntN(size), size-1-random.IntN(min(size, 1200)))
		}
		for _, at := range flips {
			where := fmt.Sprint(path, " at ", at, " of ", size)
			damaged := disk.CrashClone(vfs.CrashCloneCfg{})
			diskFlip(t, damaged, path, at, random.IntN(8))
			store, err := engine.Open(crashDir, diskRoomy(damaged))
			if err != nil {
				require.ErrorIs(t, err, engine.ErrDamaged, where)
				reported++
				continue
			}
			reopened := &diskRig{Store: store, t: t, stream: r.stream, short: true}
			end, err := reopened.readFrom(0)
			found := reopened.verify()
			require.NoError(t, store.Close())
			if err != nil {
				require.ErrorAs(t, err, new(*streambed.CorruptError), where)
				require.True(t, slices.ContainsFunc(found, func(c *streambed.CorruptError) bool { return c.Stream == r.stream }), where)
			} else {
				require.Equal(t, r.next, end, where)
			}
			require.NotSame(t, backup, disk, "no part of a backup can pass for torn: %s", where)
			if len(found) > 0 {
				reported++
			} else if kind == ".sst" {
				// A log has bytes that nothing rests on, but a table passes only by having been compacted away.
				_, err := damaged.Stat(path)
				require.ErrorIs(t, err, fs.ErrNotExist, where)
			}
		}
		require.Greater(t, reported, len(flips)/3, kind)
	}
}
