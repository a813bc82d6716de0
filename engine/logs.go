package engine

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// manifestMarker starts the name of the file that says which manifest is current.
	manifestMarker = "marker.manifest."
	firstManifest  = "MANIFEST-000001"
	// completeFile marks a backup that was never opened, so that no write to it can be torn.
	// Its having no log would not do: a store has none either, for a while, as it recovers.
	completeFile = "WHOLE"
)

// checkLogs looks for damage in the manifest and, with wal, in the newest log.
//
// Pebble takes a bad chunk anywhere in the manifest, or in the last block of the
// log, for a write torn by a power cut, and silently drops it with all that follows.
// Here each record is synced before the next is written, so a later one proves damage.
func checkLogs(disk vfs.FS, dir string, wal bool) error {
	names, err := disk.List(dir)
	if err != nil {
		return err
	}
	// File numbers are padded, but can outgrow the padding.
	slices.SortFunc(names, func(a, b string) int {
		if len(a) != len(b) {
			return len(a) - len(b)
		}
		return strings.Compare(a, b)
	})
	var manifest, log string
	for _, name := range names {
		if rest, ok := strings.CutPrefix(name, manifestMarker); ok {
			_, manifest, _ = strings.Cut(rest, ".")
		} else if isLog(name) {
			log = name
		}
	}
	// A manifest is marked as current only once its snapshot and, but for a store's
	// first, one edit are synced. That of a backup is whole.
	syncedRecords := 2
	if slices.Contains(names, completeFile) {
		syncedRecords = math.MaxInt
	} else if manifest == firstManifest {
		syncedRecords = 1
	}
	if manifest != "" {
		err = checkLog(disk, disk.PathJoin(dir, manifest), 0, syncedRecords)
	}
	if number, notLog := strconv.ParseUint(strings.TrimSuffix(log, ".log"), 10, 64); err == nil && wal && notLog == nil {
		err = checkLog(disk, disk.PathJoin(dir, log), uint32(number), 0)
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

// unmarkComplete comes before anything is written. It syncs even if there is no mark, which a try that failed may have removed.
func unmarkComplete(disk vfs.FS, dir string) error {
	if err := disk.Remove(disk.PathJoin(dir, completeFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return syncDir(disk, dir)
}

func isLog(name string) bool { return strings.HasSuffix(name, ".log") }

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
