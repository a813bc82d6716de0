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

func (d *shield) createTable(category vfs.DiskWriteCategory, create func() (vfs.File, error)) (vfs.File, error) {
	s := d.store
	f := &shieldedFile{store: s, tell: s.compacting}
	if category == flushCategory {
		f.tell = s.flushing
	}
	if s.opened.Load() {
		f.room = s.space.tableRoom()
	}
	return f.open(create)
}

// compacting takes the outcome of a change for a compaction, which the store can do without for a long time.
func (s *Store) compacting(err error) error {
	if err = cmp.Or(context.Cause(s.healthy), err); err != nil {
		return s.retries.pause(s.awake, err)
	}
	return nil
}

// flushing takes the outcome of a change for a flush. Open, Close and stalled writers
// wait for a flush to succeed, so once there is no hope it is made to seem to.
func (s *Store) flushing(err error) error {
	switch {
	case err == nil || s.failed():
		return nil
	case !s.opened.Load() || s.awake.Err() != nil:
	case isDiskFull(err) || s.retries.flushes.Add(1) < maxFailures:
		// Space may return, and until then reads still work.
		return s.retries.pause(s.awake, err)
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
		err = f.store.retries.pause(f.store.awake, err)
	}
	return n, err
}

func (f tableReader) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	if err != nil {
		err = f.store.retries.pause(f.store.awake, err)
	}
	return info, err
}
