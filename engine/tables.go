package engine

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// flushCategory marks the tables that a flush writes.
const flushCategory vfs.DiskWriteCategory = "pebble-memtable-flush"

func (d *failStopFS) createTable(category vfs.DiskWriteCategory, create func() (vfs.File, error)) (vfs.File, error) {
	s := d.store
	f := &failStopFile{store: s, report: s.reportToCompaction}
	if category == flushCategory {
		f.report = s.reportToFlush
	}
	if s.opened.Load() {
		f.room = s.space.tableRoom()
	}
	return f.open(create)
}

// reportToCompaction takes the outcome of a change for a compaction, which the store can do without for a long time.
func (s *Store) reportToCompaction(err error) error {
	if err = cmp.Or(context.Cause(s.healthy), err); err != nil {
		return s.retries.pause(s.notClosed, err)
	}
	return nil
}

// reportToFlush takes the outcome of a change for a flush. Open, Close and stalled writers
// wait for a flush to succeed, so one that keeps failing stops the store and is reported as a success.
func (s *Store) reportToFlush(err error) error {
	switch {
	case err == nil || s.failed():
		return nil
	case !s.opened.Load() || s.notClosed.Err() != nil:
	case isDiskFull(err) || s.retries.flushes.Add(1) < maxFailures:
		// Space may return, and until then reads still work.
		return s.retries.pause(s.notClosed, err)
	}
	s.fail(err)
	return nil
}

type tableReader struct {
	vfs.File
	store *Store
}

func (f tableReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		err = f.store.retries.pause(f.store.notClosed, err)
	}
	return n, err
}

func (f tableReader) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	if err != nil {
		err = f.store.retries.pause(f.store.notClosed, err)
	}
	return info, err
}
