package pebblehooks

import (
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// maxPaddedSync is the most bytes in a sync for which writing them twice costs less than it saves.
	maxPaddedSync = 48 << 10
	// The padding doubles with the log, between these bounds.
	minPadding, maxPadding = 8 << 10, 1 << 20
)

// zeros is one page. Written in larger pieces, the padding would be cached in folios that each sync writes whole.
var zeros = make([]byte, os.Getpagesize())

// A logFile keeps zeros written ahead of Pebble's log. A sync that only overwrites
// has no size or extent to journal, and takes about half as long. To Pebble the
// zeros are the end of the log, like the old records in one that it has recycled.
type logFile struct {
	vfs.File
	written, synced, size int64
}

func padded(file vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close() // Nothing was written.
		return nil, err
	}
	return &logFile{File: file, size: info.Size()}, nil
}

func (f *logFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.written += int64(n)
	return n, err
}

func (f *logFile) SyncData() error {
	if f.written > f.size && f.written-f.synced <= maxPaddedSync {
		page := int64(len(zeros))
		f.size = f.written
		for end := f.written + min(max(f.written, minPadding), maxPadding); f.size < end; {
			n, err := f.WriteAt(zeros[f.size%page:], f.size)
			if f.size += int64(n); err != nil {
				break // The log needs none of it, and a full disk may still have room for records.
			}
		}
	}
	f.synced = f.written
	return f.File.SyncData()
}
