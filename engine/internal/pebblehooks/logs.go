package pebblehooks

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
)

// ErrDamaged is matched by the damage that [CheckLogs] finds.
var ErrDamaged = errors.New("streambed: directory is damaged")

// completeFile marks a backup that was never opened, so that no write to it can be torn.
// Its having no log would not do: a store has none either, for a while, as it recovers.
const completeFile = "WHOLE"

// CheckLogs looks for damage in the manifest and, with withLog, in the newest log.
//
// Pebble takes a bad chunk anywhere in the manifest, or in the last block of the
// log, for a write torn by a power cut, and silently drops it with all that follows.
// Here each record is synced before the next is written, so a later one proves damage.
func CheckLogs(disk vfs.FS, dir string, withLog bool) error {
	names, err := disk.List(dir)
	if err != nil {
		return err
	}
	db, err := pebble.Peek(dir, disk)
	if err != nil {
		return err
	}
	// A manifest is marked as current only once its snapshot and, but for a store's
	// first, one edit are synced. That of a backup is whole.
	syncedRecords := 2
	if slices.Contains(names, completeFile) {
		syncedRecords = math.MaxInt
	} else if disk.PathBase(db.ManifestFilename) == firstManifest {
		syncedRecords = 1
	}
	if db.Exists {
		err = checkLog(disk, db.ManifestFilename, 0, syncedRecords)
	}
	var log string
	var newest wal.NumWAL
	for _, name := range names {
		if number, _, ok := wal.ParseLogFilename(name); ok && number > newest {
			log, newest = name, number
		}
	}
	if err == nil && withLog && log != "" {
		err = checkLog(disk, disk.PathJoin(dir, log), uint32(newest), 0)
	}
	return err
}

func markComplete(disk vfs.FS, dir string) error {
	file, err := disk.Create(disk.PathJoin(dir, completeFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// UnmarkComplete comes before anything is written. It syncs even if there is no mark, which a try that failed may have removed.
func UnmarkComplete(disk vfs.FS, dir string) error {
	if err := disk.Remove(disk.PathJoin(dir, completeFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return SyncDir(disk, dir)
}

// checkLog reads a log, or with number 0 a manifest. Its first syncedRecords records cannot be torn.
func checkLog(disk vfs.FS, path string, number uint32, syncedRecords int) (err error) {
	file, err := disk.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	buffer, bad, header := make([]byte, logBlockBytes), -1, oldLogHeader
	if number == 0 {
		header = manifestHeader
	}
	damaged := func() error { return fmt.Errorf("%w: %s is corrupt at byte %d", ErrDamaged, path, bad) }
	for start := 0; ; start += logBlockBytes {
		n, err := io.ReadFull(file, buffer)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		for at := 0; at+header <= n; {
			c := chunk(buffer[at:n])
			if c.valid(number) {
				if header = c.header(); bad >= 0 && c.beginsRecord() {
					return damaged()
				}
				if c.endsRecord() {
					syncedRecords--
				}
				at += header + c.length()
				continue
			}
			if bad < 0 {
				bad = start + at
			}
			if syncedRecords > 0 {
				return damaged()
			}
			size := c.damagedSize(number)
			if size == 0 {
				break
			}
			at += size
		}
		if n < logBlockBytes {
			return nil
		}
	}
}
