package engine

import (
	"context"
	"os"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A shield is the filesystem that Pebble sees. It hides the errors that Pebble cannot survive.
//
// When its log, its manifest or their directory cannot be written, Pebble panics:
// on goroutines of its own, or while a deferred call unlocks an unlocked mutex,
// which no recover stops. So the shield stops the store and reports success. From
// then on it drops every change, which leaves the directory as if the process had
// died at the error and lets Pebble close in good order. Nothing is acknowledged
// on such a success, because the store has failed before Pebble hears of it.
//
// A full disk is not such an error. A change that it refuses has not been made, so the
// shield makes it again until there is room: see [Store.untilRoom].
//
// Errors on tables, which Pebble retries, do reach it: see tables.go.
type shield struct {
	vfs.FS
	store *Store
	// dir is Pebble's. A backup's files are elsewhere, and their errors are the backup's alone.
	dir string
}

func (d *shield) Unwrap() vfs.FS { return d.FS }

func (d *shield) covers(path string) bool { return path == d.dir || d.PathDir(path) == d.dir }

func (s *Store) failed() bool { return s.healthy.Err() != nil }

// vital takes the outcome of a change that the store cannot go on without.
func (s *Store) vital(err error) error {
	if err != nil {
		s.fail(err)
	}
	return nil
}

func (d *shield) vitalFile(path string, open func() (vfs.File, error)) (vfs.File, error) {
	if !d.covers(path) {
		return open()
	}
	return (&shieldedFile{store: d.store, tell: d.store.vital, waits: true}).open(open)
}

func (d *shield) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	create := func() (vfs.File, error) { return d.FS.Create(path, category) }
	if d.covers(path) && isTable(path) {
		return d.createTable(category, create)
	}
	if d.covers(path) && strings.HasPrefix(d.PathBase(path), manifestMarker) {
		// Pebble syncs the directory only after both a new manifest and its marker
		// are in it, so a power cut could keep the marker alone, and Open would fail.
		if err := syncDir(d.FS, d.dir); err != nil {
			d.store.fail(err)
		}
	}
	if d.covers(path) && isLog(path) {
		return d.vitalFile(path, func() (vfs.File, error) { return padded(create()) })
	}
	return d.vitalFile(path, create)
}

func (d *shield) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.vitalFile(path, func() (vfs.File, error) { return padded(d.FS.ReuseForWrite(old, path, category)) })
}

func (d *shield) OpenDir(path string) (vfs.File, error) {
	return d.vitalFile(path, func() (vfs.File, error) { return d.FS.OpenDir(path) })
}

func (d *shield) Rename(old, path string) error {
	if !d.covers(path) {
		return d.FS.Rename(old, path)
	}
	if d.store.failed() {
		return nil
	}
	return d.store.vital(d.store.untilRoom(func() error { return d.FS.Rename(old, path) }))
}

// List cannot fail, since Open would then leave goroutines running on a database that it has freed.
func (d *shield) List(path string) ([]string, error) {
	names, err := d.FS.List(path)
	if err != nil && d.covers(path) {
		return nil, d.store.vital(err)
	}
	return names, err
}

// Remove keeps everything after a failure, when what Pebble thinks obsolete may be the only copy.
func (d *shield) Remove(path string) error {
	if d.covers(path) && d.store.failed() {
		return nil
	}
	return d.FS.Remove(path)
}

func (d *shield) MkdirAll(path string, _ os.FileMode) error { return d.FS.MkdirAll(path, privateDir) }

func (d *shield) Open(path string, options ...vfs.OpenOption) (vfs.File, error) {
	if !d.covers(path) || !isTable(path) {
		return d.FS.Open(path, options...)
	}
	// A table that the shield dropped is not a missing one.
	err := context.Cause(d.store.healthy)
	var file vfs.File
	if err == nil {
		file, err = d.FS.Open(path, options...)
	}
	if err != nil {
		return nil, d.store.retries.pause(d.store.awake, err)
	}
	return tableReader{file, d.store}, nil
}

func isTable(path string) bool { return strings.HasSuffix(path, ".sst") }
