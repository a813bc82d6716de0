package fuzz

import (
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

const diskBytes, diskFloor = 8 << 20, 2 << 20

// A diskSmall holds diskBytes, and fails writes once it is full.
type diskSmall struct {
	vfs.FS
	memory *vfs.MemFS
	// others is what other programs have taken, and overruns counts the writes that failed.
	others, overruns atomic.Int64
}

func newDiskSmall() *diskSmall {
	d := &diskSmall{memory: vfs.NewMem()}
	d.FS = errorfs.Wrap(d.memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if (op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFileWriteAt && diskIsSegmentFile(op.Path)) && d.free() == 0 {
			d.overruns.Add(1)
			return syscall.ENOSPC
		}
		return nil
	}))
	return d
}

func (d *diskSmall) free() int64 {
	return max(diskBytes-d.others.Load()-diskUsed(d.memory, crashDir), 0)
}

// diskUsed returns the size of the files under a path, which may be absent.
func diskUsed(disk vfs.FS, path string) (size int64) {
	if info, err := disk.Stat(path); err == nil && !info.IsDir() {
		return info.Size()
	}
	names, _ := disk.List(path)
	for _, name := range names {
		size += diskUsed(disk, disk.PathJoin(path, name))
	}
	return size
}

func (d *diskSmall) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: diskBytes, AvailBytes: uint64(d.free())}, nil
}

// fill appends until it is refused with over half the disk in records. Until then a compaction's output can be what fills it.
func (r *diskRig) fill() {
	r.t.Helper()
	for half := r.next + diskBytes/2/(10<<10); ; time.Sleep(time.Millisecond) {
		var err error
		for err == nil {
			err = r.put(r.next)
		}
		full, ok := errors.AsType[*streambed.NoSpaceError](err)
		require.True(r.t, ok, err)
		require.EqualValues(r.t, diskFloor, full.FloorBytes)
		if r.next > half {
			return
		}
	}
}

func newDiskSmallRig(t *testing.T) (*diskRig, *diskSmall) {
	disk := newDiskSmall()
	options := crashOptions(disk)
	options.MemoryBytes, options.MinFreeBytes = 1<<20, diskFloor
	return newDiskRig(t, options), disk
}

// squeeze leaves only so much free, and waits for the store to notice.
func (r *diskRig) squeeze(disk *diskSmall, free int64) {
	for err := error(nil); !errors.As(err, new(*streambed.NoSpaceError)); err = r.put(r.next) {
		require.NoError(r.t, err)
		disk.others.Add(disk.free() - free)
		time.Sleep(20 * time.Millisecond)
	}
}

func TestDiskFullRefusesOnlyNewRecords(t *testing.T) {
	r, disk := newDiskSmallRig(t)
	ctx, tasks := t.Context(), r.another("tasks")
	task := func(id string) streambed.Task { return streambed.Task{ID: id, Run: "run", Started: int64(id[0])} }
	effects := protocol.Effects{Entries: diskEntries(0)}
	require.NoError(t, r.Stage(ctx, tasks.stream, task("a"), effects))
	require.NoError(t, r.Stage(ctx, tasks.stream, task("b"), effects))
	require.NoError(t, r.put(0))
	r.squeeze(disk, diskFloor/2)

	require.ErrorAs(t, r.Stage(ctx, tasks.stream, task("c"), effects), new(*streambed.NoSpaceError))
	require.NoError(t, r.put(r.next-1), "a repeat")
	require.NoError(t, r.Stage(ctx, tasks.stream, task("a"), effects), "a repeat")
	_, err := r.Promote(ctx, tasks.stream, task("a"))
	require.NoError(t, err)
	require.NoError(t, r.Stage(ctx, tasks.stream, task("a"), effects), "a late repeat")
	require.NoError(t, r.Drop(ctx, tasks.stream, task("b")))
	require.NoError(t, r.Stage(ctx, tasks.stream, task("d"), protocol.Effects{Truncate: 1}), "no records")
	r.requireWhole(0)

	disk.others.Store(0)
	require.NoError(t, r.put(r.next))
	r.requireWhole(0)
}

func TestDiskFullGetsItsSpaceBack(t *testing.T) {
	r, disk := newDiskSmallRig(t)
	roomy := func() bool { return disk.free() > diskBytes*5/8 }
	r.fill()
	r.requireWhole(0)
	require.NoError(t, r.Truncate(t.Context(), r.stream, r.next-5))
	require.Eventually(t, roomy, 20*time.Second, 10*time.Millisecond, "the background pass gives it back")
	r.requireWhole(r.next - 5)

	r.fill()
	require.NoError(t, r.Delete(t.Context(), r.stream))
	require.NoError(t, r.Tidy(t.Context()))
	require.Eventually(t, roomy, 20*time.Second, 10*time.Millisecond)
	require.NoError(t, r.another("new").put(0))
	require.Zero(t, disk.overruns.Load())
}

func TestDiskFullFlushWaitsForSpace(t *testing.T) {
	r, disk := newDiskSmallRig(t)
	require.NoError(t, r.put(0))
	r.squeeze(disk, diskFloor/20)
	verified := make(chan error, 1)
	go func() {
		_, err := r.Verify(t.Context()) // It starts with a flush.
		verified <- err
	}()
	// Longer than the pauses after which another error would have stopped the store.
	time.Sleep(200 * time.Millisecond)
	require.Empty(t, verified)
	require.NoError(t, r.Truncate(t.Context(), r.stream, 1))
	r.requireWhole(1)
	disk.others.Store(0)
	require.NoError(t, <-verified)
	require.NoError(t, r.put(r.next))
}
