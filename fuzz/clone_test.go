package fuzz

import (
	"io"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// cloning keeps CrashClone apart from the two calls in which a MemFS read-locks itself twice. Between those it would deadlock.
var cloning sync.Mutex

// A cloneable disk can be given to cloneInUse while a store is writing to it.
type cloneable struct{ *vfs.MemFS }

func (d cloneable) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	cloning.Lock()
	defer cloning.Unlock()
	return d.MemFS.ReuseForWrite(old, path, category)
}

func (d cloneable) Lock(path string) (io.Closer, error) {
	cloning.Lock()
	defer cloning.Unlock()
	return d.MemFS.Lock(path)
}

func cloneInUse(disk *vfs.MemFS, config vfs.CrashCloneCfg) *vfs.MemFS {
	cloning.Lock()
	defer cloning.Unlock()
	return disk.CrashClone(config)
}
