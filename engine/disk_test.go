package engine

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A walDisk lets a test count, hold back and fail the syncs of Pebble's log.
type walDisk struct {
	vfs.FS
	syncs      atomic.Int64
	beforeSync atomic.Pointer[func() error]
}

// hold stops syncs until release is called, then fails them with err if that is set.
// The channel is closed once one is waiting.
func (d *walDisk) hold(err error) (waiting <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	d.beforeSync.Store(new(func() error {
		arrive()
		<-released
		return err
	}))
	return arrived, sync.OnceFunc(func() { close(released) })
}

func (d *walDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := d.FS.Create(name, category)
	return d.wrap(name, file), err
}

func (d *walDisk) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := d.FS.ReuseForWrite(old, name, category)
	return d.wrap(name, file), err
}

func (d *walDisk) wrap(name string, file vfs.File) vfs.File {
	if file == nil || !strings.HasSuffix(name, ".log") {
		return file
	}
	return walFile{file, d}
}

type walFile struct {
	vfs.File
	disk *walDisk
}

func (f walFile) SyncData() error { return f.Sync() }

func (f walFile) Sync() error {
	f.disk.syncs.Add(1)
	if before := f.disk.beforeSync.Load(); before != nil {
		if err := (*before)(); err != nil {
			return err
		}
	}
	return f.File.Sync()
}
