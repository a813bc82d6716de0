package fuzz

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// A diskAtZero has no room for the files whose names contain a given text, and gives no warning.
type diskAtZero struct {
	vfs.FS
	fullFor atomic.Pointer[string]
	// cause is ENOSPC or EDQUOT.
	cause error
	// refusals counts the changes that failed.
	refusals atomic.Int64
}

func (d *diskAtZero) refuse(path string) error {
	if part := d.fullFor.Load(); part == nil || !strings.Contains(path, *part) {
		return nil
	}
	d.refusals.Add(1)
	return d.cause
}

func (d *diskAtZero) open(path string, open func() (vfs.File, error)) (vfs.File, error) {
	if err := d.refuse(path); err != nil {
		return nil, err
	}
	file, err := open()
	return fileAtZero{file, d, path}, err
}

func (d *diskAtZero) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.open(path, func() (vfs.File, error) { return d.FS.Create(path, category) })
}

func (d *diskAtZero) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.open(path, func() (vfs.File, error) { return d.FS.ReuseForWrite(old, path, category) })
}

type fileAtZero struct {
	vfs.File
	disk *diskAtZero
	path string
}

// Write makes part of a write that it refuses, as a real disk does.
func (f fileAtZero) Write(p []byte) (int, error) {
	if refusal := f.disk.refuse(f.path); refusal != nil {
		n, _ := f.File.Write(p[:len(p)/2]) // A file in memory takes any write.
		return n, refusal
	}
	return f.File.Write(p)
}

func TestDiskAtZeroCarriesOnWhenThereIsRoom(t *testing.T) {
	// Verify starts with a flush, which makes a log and a table and writes to the manifest.
	flush := func(r *diskRig) error {
		_, err := r.Verify(r.t.Context())
		return err
	}
	write := func(r *diskRig) error { return r.put(r.next) }
	for _, c := range []struct {
		what, files string
		needsRoom   func(*diskRig) error
	}{
		{"writing the log", ".log", write},
		{"making a log", ".log", flush},
		{"writing the manifest", "MANIFEST", flush},
		{"making a table", ".sst", flush},
		{"all of them", "", flush},
	} {
		for _, cause := range []error{syscall.ENOSPC, syscall.EDQUOT} {
			t.Run(fmt.Sprint(c.what, ": ", cause), func(t *testing.T) {
				t.Parallel()
				memory := vfs.NewCrashableMem()
				disk := &diskAtZero{FS: memory, cause: cause}
				r := newDiskRig(t, crashOptions(disk))
				require.NoError(t, r.put(0))

				disk.fullFor.Store(&c.files)
				reader, done := *r, make(chan error, 1)
				go func() { done <- c.needsRoom(r) }()
				// More than would stop the store if they were other errors.
				require.Eventually(t, func() bool { return disk.refusals.Load() > 8 }, 20*time.Second, time.Millisecond)
				require.Empty(t, done)
				reader.requireWhole(0)
				newDiskRig(t, crashOptions(memory.CrashClone(vfs.CrashCloneCfg{}))).requireWhole(0)

				disk.fullFor.Store(nil)
				require.NoError(t, <-done)
				for range 20 {
					require.NoError(t, r.put(r.next))
				}
				r.requireWhole(0)
				afterPowerCut := newDiskRig(t, crashOptions(memory.CrashClone(vfs.CrashCloneCfg{})))
				require.Equal(t, r.next, afterPowerCut.next)
				afterPowerCut.requireWhole(0)
			})
		}
	}
}

func TestDiskAtZeroHoldsUpNoCallerAndNoClose(t *testing.T) {
	disk := &diskAtZero{FS: vfs.NewMem(), cause: syscall.ENOSPC}
	r := newDiskRig(t, crashOptions(disk))
	require.NoError(t, r.put(0))
	disk.fullFor.Store(new(""))

	for i, call := range []func(context.Context) error{
		func(ctx context.Context) error {
			_, err := r.Append(ctx, streambed.AppendRequest{Stream: r.stream, Producer: "p", Attempt: 1, Sequence: 1, Entries: diskEntries(1)})
			return err
		},
		func(ctx context.Context) error { return r.Truncate(ctx, r.stream, 0) },
		func(ctx context.Context) error { return r.Backup(ctx, diskBackupDir) },
		r.Compact,
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		require.ErrorIs(t, call(ctx), context.DeadlineExceeded, i)
		cancel()
	}
	require.ErrorIs(t, r.Close(), syscall.ENOSPC)

	reopened := newDiskRig(t, crashOptions(disk.FS))
	require.NoError(t, reopened.put(1))
	require.EqualValues(t, 2, reopened.next)
	reopened.requireWhole(0)
}
