package main

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A countingFS counts the bytes read from tables, which is all that shows how far a verify has got.
type countingFS struct {
	vfs.FS
	read atomic.Int64
}

func (c *countingFS) Unwrap() vfs.FS { return c.FS }

func (c *countingFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := c.FS.Open(name, options...)
	if err != nil {
		return nil, err
	}
	return countingFile{file, &c.read}, nil
}

type countingFile struct {
	vfs.File
	read *atomic.Int64
}

func (f countingFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	f.read.Add(int64(n))
	return n, err
}
