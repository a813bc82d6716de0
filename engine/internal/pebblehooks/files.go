package pebblehooks

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
)

const (
	// LockFile is the file that [pebble.LockDirectory] makes.
	LockFile = "LOCK"
	// manifestMarker starts the name of the file that says which manifest is current.
	manifestMarker = "marker.manifest."
	firstManifest  = "MANIFEST-000001"
	tableSuffix    = ".sst"
)

// TableFile returns the name of the file that holds a table.
func TableFile(table pebble.SSTableInfo) string { return table.BackingSSTNum.String() + tableSuffix }

func isTable(path string) bool { return strings.HasSuffix(path, tableSuffix) }

// IsManifest reports whether a file in the database's directory is a manifest, current or not.
func IsManifest(name string) bool { return strings.HasPrefix(name, "MANIFEST-") }

// IsLog reports whether a file in the database's directory is a write-ahead log.
func IsLog(name string) bool {
	_, _, ok := wal.ParseLogFilename(name)
	return ok
}

// CopyTables writes to dir a database of all that db has flushed, and marks it as complete.
func CopyTables(db *pebble.DB, disk vfs.FS, dir string) error {
	if err := checkpoint(db, dir); err != nil {
		return err
	}
	// The logs were copied while being written, so they may be torn or ahead of
	// their sync. The tables hold only whole batches that are durable.
	names, err := disk.List(dir)
	for _, name := range names {
		if err == nil && IsLog(name) {
			err = disk.Remove(disk.PathJoin(dir, name))
		}
	}
	if err != nil {
		return err
	}
	return markComplete(disk, dir)
}

// checkpoint does not use [Guard.Run]: Pebble panics if it cannot sync the copy, which does the store no harm.
func checkpoint(db *pebble.DB, dir string) (err error) {
	defer func() {
		p := recover()
		if cause, ok := p.(error); ok {
			err = cause
		} else if p != nil {
			err = fmt.Errorf("pebble: %v", p)
		}
	}()
	return db.Checkpoint(dir)
}

// EmptyCache evicts every block, so that the next reads go to the disk.
func EmptyCache(cache *pebble.Cache) { cache.Reserve(int(cache.MaxSize()))() }

// SyncDir makes the entries of a directory durable.
func SyncDir(disk vfs.FS, path string) error {
	dir, err := disk.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
