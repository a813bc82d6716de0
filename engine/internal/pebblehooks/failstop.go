package pebblehooks

import (
	"context"
	"os"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// PrivateDir is the mode of new directories.
const PrivateDir = 0o700

// A failStopFS is the filesystem that Pebble sees. It hides the errors that Pebble cannot survive.
//
// When its log, its manifest or their directory cannot be written, Pebble panics:
// on goroutines of its own, or while a deferred call unlocks an unlocked mutex,
// which no recover stops. So failStopFS stops the store and reports success. From
// then on it drops every change, which leaves the directory as if the process had
// died at the error and lets Pebble close in good order. Nothing is acknowledged
// on such a success, because the store has failed before Pebble is told of it.
//
// A full disk is not such an error. A change that it refuses has not been made, so
// it is repeated until there is room: see [Guard.retryWhileFull].
//
// Errors on tables, which Pebble retries, do reach it: see tables.go.
type failStopFS struct {
	vfs.FS
	guard *Guard
	// dir is Pebble's. A backup's files are elsewhere, and their errors are the backup's alone.
	dir string
}

func (d *failStopFS) Unwrap() vfs.FS { return d.FS }

func (d *failStopFS) owns(path string) bool { return path == d.dir || d.PathDir(path) == d.dir }

// openCritical opens a file whose errors stop the store.
func (d *failStopFS) openCritical(path string, open func() (vfs.File, error)) (vfs.File, error) {
	if !d.owns(path) {
		return open()
	}
	return (&failStopFile{guard: d.guard, report: d.guard.FailOnError, waits: true}).open(open)
}

func (d *failStopFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	create := func() (vfs.File, error) { return d.FS.Create(path, category) }
	if d.owns(path) && isTable(path) {
		return d.createTable(category, create)
	}
	if d.owns(path) && strings.HasPrefix(d.PathBase(path), manifestMarker) {
		// Pebble syncs the directory only after both a new manifest and its marker
		// are in it, so a power cut could keep the marker alone, and Open would fail.
		if err := SyncDir(d.FS, d.dir); err != nil {
			d.guard.Fail(err)
		}
	}
	if d.owns(path) && IsLog(d.PathBase(path)) {
		return d.openCritical(path, func() (vfs.File, error) { return padded(create()) })
	}
	return d.openCritical(path, create)
}

func (d *failStopFS) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.openCritical(path, func() (vfs.File, error) { return padded(d.FS.ReuseForWrite(old, path, category)) })
}

func (d *failStopFS) OpenDir(path string) (vfs.File, error) {
	return d.openCritical(path, func() (vfs.File, error) { return d.FS.OpenDir(path) })
}

func (d *failStopFS) Rename(old, path string) error {
	if !d.owns(path) {
		return d.FS.Rename(old, path)
	}
	if d.guard.failed() {
		return nil
	}
	return d.guard.FailOnError(d.guard.retryWhileFull(func() error { return d.FS.Rename(old, path) }))
}

// List cannot fail, since Open would then leave goroutines running on a database that it has freed.
func (d *failStopFS) List(path string) ([]string, error) {
	names, err := d.FS.List(path)
	if err != nil && d.owns(path) {
		return nil, d.guard.FailOnError(err)
	}
	return names, err
}

// Remove keeps everything after a failure, when what Pebble thinks obsolete may be the only copy.
func (d *failStopFS) Remove(path string) error {
	if d.owns(path) && d.guard.failed() {
		return nil
	}
	return d.FS.Remove(path)
}

func (d *failStopFS) MkdirAll(path string, _ os.FileMode) error {
	return d.FS.MkdirAll(path, PrivateDir)
}

func (d *failStopFS) Open(path string, options ...vfs.OpenOption) (vfs.File, error) {
	if !d.owns(path) || !isTable(path) {
		return d.FS.Open(path, options...)
	}
	// A table that was discarded after a failure is not a missing one.
	err := context.Cause(d.guard.Healthy)
	var file vfs.File
	if err == nil {
		file, err = d.FS.Open(path, options...)
	}
	if err != nil {
		return nil, d.guard.retries.pause(d.guard.NotClosed, err)
	}
	return tableReader{file, d.guard}, nil
}
