package pebblehooks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
)

const dir = "db"

var errDisk = errors.New("the disk has failed")

// A rig is a guarded database in memory, on a disk whose operations a test can watch and fail.
type rig struct {
	*Guard
	t      *testing.T
	db     *pebble.DB
	mem    *vfs.MemFS
	cache  *pebble.Cache
	inject atomic.Pointer[errorfs.InjectorFunc]
	close  func()
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, mem: vfs.NewMem()}
	require.NoError(t, r.open())
	return r
}

func (r *rig) open(adjust ...func(*pebble.Options)) (err error) {
	healthy, fail := context.WithCancelCause(context.Background())
	r.Guard = &Guard{
		Log: slog.New(slog.DiscardHandler), Serving: healthy, Healthy: healthy, NotClosed: healthy, Fail: fail,
		TableRoom: func() func(int) error { return nil },
	}
	r.cache = pebble.NewCache(8 << 20)
	defer r.cache.Unref()
	options := &pebble.Options{FormatMajorVersion: pebble.FormatTableFormatV6, Cache: r.cache, MemTableSize: 1 << 20}
	r.Install(options, errorfs.Wrap(r.mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if inject := r.inject.Load(); inject != nil {
			return (*inject)(op)
		}
		return nil
	})), dir)
	for _, f := range adjust {
		f(options)
	}
	if r.db, err = pebble.Open(dir, options); err != nil {
		return err
	}
	r.Opened()
	db := r.db
	r.close = sync.OnceFunc(func() { _ = db.Close() }) // Some tests break the disk.
	r.t.Cleanup(r.close)
	return nil
}

func (r *rig) set(keys ...string) {
	for _, key := range keys {
		require.NoError(r.t, r.Run(func() error { return r.db.Set([]byte(key), []byte("value of "+key), pebble.Sync) }))
	}
}

func (r *rig) has(key string) bool {
	_, closer, err := r.db.Get([]byte(key))
	return err == nil && closer.Close() == nil
}

// newest returns the path and the bytes of the last file whose name matches.
func (r *rig) newest(matches func(name string) bool) (path string, data []byte) {
	names, err := r.mem.List(dir)
	require.NoError(r.t, err)
	path = r.mem.PathJoin(dir, slices.Max(slices.DeleteFunc(names, func(name string) bool { return !matches(name) })))
	file, err := r.mem.Open(path)
	require.NoError(r.t, err)
	data, err = io.ReadAll(file)
	require.NoError(r.t, errors.Join(err, file.Close()))
	return path, data
}

func (r *rig) overwrite(path string, data []byte) {
	file, err := r.mem.Create(path, vfs.WriteCategoryUnspecified)
	require.NoError(r.t, err)
	_, err = file.Write(data)
	require.NoError(r.t, errors.Join(err, file.Close()))
}

func isSync(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
}

func TestFileNames(t *testing.T) {
	r := newRig(t)
	r.set("a")
	require.NoError(t, r.db.Flush())
	names, err := r.mem.List(dir)
	require.NoError(t, err)
	levels, err := r.db.SSTables()
	require.NoError(t, err)
	require.Subset(t, names, []string{LockFile, firstManifest, TableFile(levels[0][0])})
	require.True(t, isTable(TableFile(levels[0][0])))
	require.True(t, slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, manifestMarker) }))
}

func TestLogsAndManifestsAreChunks(t *testing.T) {
	r := newRig(t)
	r.set("a")
	require.NoError(t, r.db.Flush())
	r.set("b", strings.Repeat("c", logBlockBytes))
	_, manifest := r.newest(IsManifest)
	require.True(t, chunk(manifest).valid(0))
	require.Equal(t, manifestHeader, chunk(manifest).header())

	path, log := r.newest(IsLog)
	var number uint32
	_, err := fmt.Sscanf(r.mem.PathBase(path), "%d.log", &number)
	require.NoError(t, err)
	whole := chunk(log[:logBlockBytes])
	first, middle := whole[logHeader+whole.length():], chunk(log[logBlockBytes:])
	for _, c := range []chunk{whole, first, middle} {
		require.True(t, c.valid(number))
		require.False(t, c.valid(number+1))
		require.Equal(t, logHeader, c.header())
	}
	require.Equal(t, []bool{true, true, false}, []bool{whole.beginsRecord(), first.beginsRecord(), middle.beginsRecord()})
	require.Equal(t, []bool{true, false, false}, []bool{whole.endsRecord(), first.endsRecord(), middle.endsRecord()})
}

// If Pebble comes to report this itself, CheckLogs can stop reading the log.
func TestPebbleTakesDamageInTheLastBlockForATornWrite(t *testing.T) {
	r := newRig(t)
	r.set("a", "b", "c")
	r.close()
	require.NoError(t, CheckLogs(r.mem, dir, true))
	path, log := r.newest(IsLog)
	log[strings.Index(string(log), "value of b")] ^= 1
	r.overwrite(path, log)
	require.ErrorIs(t, CheckLogs(r.mem, dir, true), ErrDamaged)
	require.NoError(t, r.open())
	require.Equal(t, []bool{true, false, false}, []bool{r.has("a"), r.has("b"), r.has("c")})
}

func TestAManifestIsMarkedOnceItsFirstRecordsAreSynced(t *testing.T) {
	r := &rig{t: t, mem: vfs.NewMem()}
	var records []int
	synced := 0
	r.inject.Store(new(errorfs.InjectorFunc(func(op errorfs.Op) error {
		switch name := r.mem.PathBase(op.Path); {
		case IsManifest(name) && isSync(op):
			_, rest := r.newest(IsManifest)
			for synced = 0; len(rest) > 0; synced++ {
				rest = rest[manifestHeader+chunk(rest).length():]
			}
		case op.Kind == errorfs.OpCreate && strings.HasPrefix(name, manifestMarker):
			records = append(records, synced)
		}
		return nil
	})))
	require.NoError(t, r.open())
	r.close()
	require.NoError(t, r.open())
	r.close()
	require.Equal(t, []int{1, 2}, records)
}

func TestZerosAreTheEndOfALog(t *testing.T) {
	r := newRig(t)
	r.set("a")
	require.NoError(t, r.db.Flush())
	r.set("b", "c")
	_, log := r.newest(IsLog)
	require.Equal(t, make([]byte, minPadding/2), log[len(log)-minPadding/2:], "the log is synced by SyncData, which pads it")
	copied := &rig{t: t, mem: vfs.NewMem()}
	_, err := vfs.Clone(r.mem, copied.mem, dir, dir)
	require.NoError(t, err)
	require.NoError(t, CheckLogs(copied.mem, dir, true))
	require.NoError(t, copied.open())
	require.True(t, copied.has("c"))
}

func TestPebbleClosesAfterAHiddenError(t *testing.T) {
	for name, matches := range map[string]func(string) bool{"log": IsLog, "manifest": IsManifest} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.set("kept")
			r.inject.Store(new(errorfs.InjectorFunc(func(op errorfs.Op) error {
				if isSync(op) && matches(r.mem.PathBase(op.Path)) {
					return errDisk
				}
				return nil
			})))
			require.ErrorIs(t, r.Run(func() error { return errors.Join(r.db.Set([]byte("a"), nil, pebble.Sync), r.db.Flush()) }), errDisk)
			r.close()
			r.inject.Store(nil)
			require.NoError(t, r.open())
			require.True(t, r.has("kept"))
		})
	}
}

// failTables fails the making of every table from now on, and counts the tries.
func (r *rig) failTables() *atomic.Int32 {
	var tries atomic.Int32
	r.inject.Store(new(errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind != errorfs.OpCreate || !isTable(op.Path) {
			return nil
		}
		tries.Add(1)
		return errDisk
	})))
	return &tries
}

func TestAFailedFlushIsKnownByItsCategoryAndTriedAgain(t *testing.T) {
	r := newRig(t)
	r.set("a")
	tries := r.failTables()
	require.ErrorIs(t, r.Run(r.db.Flush), errDisk)
	require.EqualValues(t, maxFailures, tries.Load())
}

func TestAFailedCompactionIsTriedAgainAndStopsNothing(t *testing.T) {
	r := newRig(t)
	r.close()
	require.NoError(t, r.open(func(o *pebble.Options) { o.DisableAutomaticCompactions = true }))
	for range stallSublevels {
		r.set("a")
		require.NoError(t, r.db.Flush())
	}
	r.close()
	// Recovery has nothing to flush, so every table is a compaction's.
	tries := r.failTables()
	require.NoError(t, r.open())
	require.ErrorIs(t, r.Stall(r.db), errDisk)
	require.GreaterOrEqual(t, tries.Load(), int32(maxFailures))
	require.NoError(t, r.Healthy.Err())

	r.inject.Store(nil)
	require.Eventually(t, func() bool { return r.Stall(r.db) == nil }, time.Minute, stallPoll)
}

func TestACheckpointWithoutItsLogsHasWhatWasFlushed(t *testing.T) {
	r := newRig(t)
	r.set("flushed")
	require.NoError(t, r.db.Flush())
	r.set("logged")
	require.NoError(t, CopyTables(r.db, r.mem, "copy"))
	copied := &rig{t: t, mem: vfs.NewMem()}
	_, err := vfs.Clone(r.mem, copied.mem, "copy", dir)
	require.NoError(t, err)
	require.NoError(t, CheckLogs(copied.mem, dir, true))
	require.NoError(t, copied.open())
	require.Equal(t, []bool{true, false}, []bool{copied.has("flushed"), copied.has("logged")})
}

func TestAFailedCheckpointDoesTheDatabaseNoHarm(t *testing.T) {
	r := newRig(t)
	r.set("a")
	for fails := 0; ; fails++ {
		syncs := 0
		r.inject.Store(new(errorfs.InjectorFunc(func(op errorfs.Op) error {
			if isSync(op) && strings.HasPrefix(op.Path, "copy") {
				if syncs++; syncs > fails {
					return errDisk
				}
			}
			return nil
		})))
		err := CopyTables(r.db, r.mem, fmt.Sprint("copy", fails))
		if err == nil {
			require.Positive(t, fails)
			return
		}
		require.ErrorIs(t, err, errDisk)
		r.set("b")
	}
}

func TestReservingTheCacheEmptiesIt(t *testing.T) {
	r := newRig(t)
	r.set("a")
	require.NoError(t, r.db.Flush())
	require.True(t, r.has("a"))
	require.Positive(t, r.cache.Size())
	EmptyCache(r.cache)
	require.Zero(t, r.cache.Size())
}
