package fuzz

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
)

// With crashOptions, a diskRig's records are large enough to go to segment files.
const diskSegmentDir = crashDir + "/segments"

func diskIsSegmentFile(path string) bool { return strings.Contains(path, "/segments") }

func diskSegmentFiles(t *testing.T, disk vfs.FS) (paths []string) {
	streams, _ := disk.List(diskSegmentDir) // It may be absent.
	for _, stream := range streams {
		names, err := disk.List(disk.PathJoin(diskSegmentDir, stream))
		require.NoError(t, err)
		for _, name := range names {
			paths = append(paths, disk.PathJoin(diskSegmentDir, stream, name))
		}
	}
	slices.Sort(paths)
	return paths
}

func (r *diskRig) putUpTo(end int64) {
	r.t.Helper()
	for r.next < end {
		require.NoError(r.t, r.put(r.next))
	}
}

// A diskFilesLife appends, truncates and backs up, and keeps what was acknowledged.
type diskFilesLife struct {
	mu        sync.Mutex
	base, end int64
	backedUp  int64
}

func (l *diskFilesLife) set(fact *int64, value int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*fact = value
}

func (l *diskFilesLife) live(r *diskRig) error {
	ctx := r.t.Context()
	for r.next < 12 {
		if err := r.put(r.next); err != nil {
			return err
		}
		l.set(&l.end, r.next)
		var err error
		switch r.next {
		case 7:
			if err = r.Backup(ctx, diskBackupDir); err == nil {
				l.set(&l.backedUp, r.next)
			}
		case 9, 11:
			l.set(&l.base, r.next-1)
			err = errors.Join(r.Truncate(ctx, r.stream, r.next-1), r.Tidy(ctx))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// check requires of a disk all that was acknowledged, and that deleting the stream leaves no file.
func (l *diskFilesLife) check(t *testing.T, disk vfs.FS, where string) {
	if l.backedUp > 0 {
		copied := vfs.NewMem()
		_, err := vfs.Clone(disk, copied, diskBackupDir, crashDir)
		require.NoError(t, err)
		(&diskFilesLife{end: l.backedUp}).check(t, copied, where+", the backup")
	}
	r := newDiskRig(t, crashOptions(disk))
	require.GreaterOrEqual(t, r.next, l.end, where)
	require.NoError(t, r.Tidy(t.Context()), where)
	r.putUpTo(r.next + 1)
	r.requireWhole(l.base)
	require.Empty(t, r.verify(), where)
	require.NoError(t, errors.Join(r.Delete(t.Context(), r.stream), r.Tidy(t.Context()), r.Close()), where)
	require.Empty(t, diskSegmentFiles(t, disk), where)
}

func TestDiskFilesSurviveACutBeforeEachChange(t *testing.T) {
	disk, life, random := vfs.NewCrashableMem(), new(diskFilesLife), rand.New(rand.NewPCG(1, 1))
	var checks []func()
	r := newDiskRig(t, crashOptions(errorfs.Wrap(cloneable{disk}, errorfs.InjectorFunc(func(op errorfs.Op) error {
		life.mu.Lock()
		defer life.mu.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && life.end > 3 && (diskIsSegmentFile(op.Path) || strings.HasSuffix(op.Path, ".log")) {
			known := &diskFilesLife{base: life.base, end: life.end, backedUp: life.backedUp}
			cut := cloneInUse(disk, vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: random})
			checks = append(checks, func() { known.check(t, cut, fmt.Sprintf("before operation %d on %s", op.Kind, op.Path)) })
		}
		return nil
	}))))
	require.NoError(t, errors.Join(life.live(r), r.Close()))
	require.Len(t, diskSegmentFiles(t, disk), 2, "the files from before the last two truncations are gone")
	for _, check := range checks {
		check()
	}
}

func TestDiskFilesSurviveEachFault(t *testing.T) {
	for at := 1; ; at++ {
		disk, life := vfs.NewCrashableMem(), new(diskFilesLife)
		fault := &diskFault{at: at, lasts: diskFaultKinds["once"]}
		r := newDiskRig(t, crashOptions(errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if !diskIsSegmentFile(op.Path) {
				return nil
			}
			return fault.inject(op)
		}))))
		if err := errors.Join(life.live(r), r.Close()); err != nil {
			require.ErrorIs(t, err, errorfs.ErrInjected)
		}
		if fault.count < at {
			require.Greater(t, at, 40)
			return
		}
		life.check(t, disk.CrashClone(vfs.CrashCloneCfg{}), fmt.Sprint("failing ", fault.first))
	}
}

func TestDiskFilesAreWrittenOnceAndFreed(t *testing.T) {
	const records, recordBytes = 200, 10 << 10
	disk := vfs.NewMem()
	r := newDiskRig(t, crashOptions(disk))
	r.putUpTo(records)
	require.InEpsilon(t, records*recordBytes, diskUsed(disk, diskSegmentDir), 0.03)
	require.Less(t, diskUsed(disk, crashDir+"/pebble"), int64(records*recordBytes/8))
	require.NoError(t, errors.Join(r.Truncate(t.Context(), r.stream, records-10), r.Tidy(t.Context())))
	require.Less(t, diskUsed(disk, diskSegmentDir), int64(records*recordBytes/4))
	r.requireWhole(records - 10)

	require.NoError(t, r.Delete(t.Context(), r.stream))
	require.Eventually(t, func() bool {
		streams, err := disk.List(diskSegmentDir)
		return err == nil && len(streams) == 0
	}, 20*time.Second, 10*time.Millisecond, "the background pass removes them")
}

func TestDiskFilesOfABackupStayAsTheyWere(t *testing.T) {
	disk := vfs.NewMem()
	r := newDiskRig(t, crashOptions(disk))
	r.putUpTo(8)
	require.NoError(t, r.Backup(t.Context(), diskBackupDir))
	size := diskUsed(disk, diskBackupDir)
	r.putUpTo(12)
	require.NoError(t, errors.Join(r.Delete(t.Context(), r.stream), r.Tidy(t.Context()), r.Close(), disk.RemoveAll(crashDir)))
	require.Equal(t, size, diskUsed(disk, diskBackupDir))

	require.NoError(t, engine.Restore(t.Context(), diskBackupDir, crashDir, crashOptions(disk)))
	restored := newDiskRig(t, crashOptions(disk))
	require.EqualValues(t, 8, restored.next)
	restored.requireWhole(0)
}

func TestDiskFilesBegunDuringABackupStayAsTheyWereToo(t *testing.T) {
	disk := vfs.NewMem()
	var r *diskRig
	var backingUp atomic.Bool
	r = newDiskRig(t, crashOptions(errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpList && op.Path == diskSegmentDir && backingUp.Swap(false) {
			return r.put(r.next)
		}
		return nil
	}))))
	r.putUpTo(8)
	require.NoError(t, r.Tidy(t.Context()))
	backingUp.Store(true)
	require.NoError(t, r.Backup(t.Context(), diskBackupDir))
	require.EqualValues(t, 9, r.next)
	size := diskUsed(disk, diskBackupDir)
	r.putUpTo(12)
	require.Equal(t, size, diskUsed(disk, diskBackupDir))
}

func TestDiskFilesDamageIsPlaced(t *testing.T) {
	for name, damage := range map[string]func(*testing.T, vfs.FS, string){
		"a flipped bit": func(t *testing.T, disk vfs.FS, path string) { diskFlip(t, disk, path, 500, 0) },
		"removed":       func(t *testing.T, disk vfs.FS, path string) { require.NoError(t, disk.Remove(path)) },
		"emptied": func(t *testing.T, disk vfs.FS, path string) {
			file, err := disk.Create(path, vfs.WriteCategoryUnspecified)
			require.NoError(t, errors.Join(err, file.Close()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			disk := vfs.NewMem()
			r := newDiskRig(t, crashOptions(disk))
			r.putUpTo(60)
			damage(t, disk, diskSegmentFiles(t, disk)[0])
			found := r.verify()
			require.NotEmpty(t, found)
			require.Equal(t, r.stream, found[0].Stream)
			require.True(t, found[0].From <= 4 && 4 < found[0].To && found[0].To < 55, found[0])
			_, err := r.readFrom(0)
			require.ErrorAs(t, err, new(*streambed.CorruptError))
			r.requireWhole(55)
		})
	}
}

func TestDiskFilesOnAFullDisk(t *testing.T) {
	disk := newDiskSmall()
	options := crashOptions(disk)
	options.MinFreeBytes = diskFloor
	r := newDiskRig(t, options)
	r.fill()
	require.Greater(t, diskUsed(disk, diskSegmentDir), int64(diskBytes/3))
	require.NoError(t, errors.Join(r.Truncate(t.Context(), r.stream, r.next-5), r.Tidy(t.Context())))
	require.Greater(t, disk.free(), int64(diskBytes*7/8))
	require.Zero(t, disk.overruns.Load())
	require.NoError(t, r.Close())

	// With no floor, an append meets the full disk itself, and waits for room.
	options.MinFreeBytes = -1
	r = newDiskRig(t, options)
	r.putUpTo(r.next + 6)
	disk.others.Store(diskBytes)
	landed := make(chan error, 1)
	go func() { landed <- r.put(r.next) }()
	require.Eventually(t, func() bool { return disk.overruns.Load() > 1 }, 20*time.Second, time.Millisecond)
	require.Empty(t, landed)
	disk.others.Store(0)
	require.NoError(t, <-landed)
	r.requireWhole(r.next - 10)
}

func TestDiskFilesHoldUpNoCallerWhoGivesUp(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	release := make(chan struct{})
	r := newDiskRig(t, crashOptions(errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSyncData && diskIsSegmentFile(op.Path) {
			giveUp()
			<-release
		}
		return nil
	}))))
	r.putUpTo(4)
	_, err := r.Append(ctx, streambed.AppendRequest{Stream: r.stream, Producer: "p", Attempt: 1, Sequence: 4, Entries: diskEntries(4)})
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, r.another("other").put(0), "nor any other stream")
	close(release)
	r.putUpTo(6)
	r.requireWhole(0)
}
