package pebblehooks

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
	g := d.guard
	f := &failStopFile{guard: g, report: g.reportToCompaction}
	if category == flushCategory {
		f.report = g.reportToFlush
	}
	if g.opened.Load() {
		f.room = g.TableRoom()
	}
	return f.open(create)
}

// reportToCompaction takes the outcome of a change for a compaction, which the store can do without for a long time.
func (g *Guard) reportToCompaction(err error) error {
	if err = cmp.Or(context.Cause(g.Healthy), err); err != nil {
		return g.retries.pause(g.NotClosed, err)
	}
	return nil
}

// reportToFlush takes the outcome of a change for a flush. Open, Close and stalled writers
// wait for a flush to succeed, so one that keeps failing stops the store and is reported as a success.
func (g *Guard) reportToFlush(err error) error {
	switch {
	case err == nil || g.failed():
		return nil
	case !g.opened.Load() || g.NotClosed.Err() != nil:
	case isDiskFull(err) || g.retries.flushes.Add(1) < maxFailures:
		// Space may return, and until then reads still work.
		return g.retries.pause(g.NotClosed, err)
	}
	g.Fail(err)
	return nil
}

type tableReader struct {
	vfs.File
	guard *Guard
}

func (f tableReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		err = f.guard.retries.pause(f.guard.NotClosed, err)
	}
	return n, err
}

func (f tableReader) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	if err != nil {
		err = f.guard.retries.pause(f.guard.NotClosed, err)
	}
	return info, err
}
