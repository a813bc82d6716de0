// Package segmentfile keeps the segments of large appends in files, so that they are
// written once and not to Pebble's log and then to its tables.
//
// A file belongs to one stream and is only appended to. A segment is synced there before
// the batch that puts a [Pointer] under its key, so that batch alone decides whether the
// append happened. Bytes that no key points to mean nothing. A name is never used twice.
//
// docs/format.md has the layout. The package does not know which keys exist.
package segmentfile

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine/internal/pebblehooks"
)

// DirName is the directory, in a store's, that has a directory of files for each stream.
const DirName = "segments"

var (
	// ErrSync is matched by a failed sync, after which what is on disk is unknown.
	ErrSync = errors.New("a sync failed")
	// ErrMissing is matched when a file lacks the bytes that a pointer names.
	ErrMissing = errors.New("a segment is missing from its file")
)

// A Dir is the files of one store.
type Dir struct {
	Disk vfs.FS
	// Store is the store's directory.
	Store string
}

// A File is one of a stream's files, as its writer knows it. The zero File is none.
type File struct {
	Name Name
	Size int64
}

// NewFile returns a file that is yet to be made, for the segments from the one that ends at firstEnd.
func NewFile(firstEnd int64) File { return File{Name: Name{firstEnd, rand.Uint64()}} }

func (d Dir) root() string { return d.Disk.PathJoin(d.Store, DirName) }

// streamDir is named in hex, since some filesystems ignore case.
func (d Dir) streamDir(id streambed.StreamID) string {
	return d.Disk.PathJoin(d.root(), hex.EncodeToString(id[:]))
}

func (d Dir) path(id streambed.StreamID, name Name) string {
	return d.Disk.PathJoin(d.streamDir(id), name.String())
}

// Append adds segments to a file, durably, and returns where they are. After an error the file is not to be used again.
func (d Dir) Append(id streambed.StreamID, to *File, segments [][]byte) (pointers []Pointer, err error) {
	isNew := to.Size == 0
	if isNew {
		if err := d.Disk.MkdirAll(d.streamDir(id), pebblehooks.PrivateDir); err != nil {
			return nil, err
		}
	}
	// Opened each time, since a store can have more such streams than a process has descriptors.
	file, err := d.Disk.OpenReadWrite(d.path(id, to.Name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	for _, segment := range segments {
		if _, err := file.WriteAt(segment, to.Size); err != nil {
			return nil, err
		}
		pointers = append(pointers, Pointer{to.Name, to.Size, int64(len(segment))})
		to.Size += int64(len(segment))
	}
	err = file.SyncData()
	if err == nil && isNew {
		err = d.syncDirs(d.streamDir(id), d.root(), d.Store)
	}
	switch {
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		// A directory could not be opened, so no sync has failed.
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrSync, err)
	}
	return pointers, nil
}

func (d Dir) syncDirs(paths ...string) error {
	for _, path := range paths {
		if err := pebblehooks.SyncDir(d.Disk, path); err != nil {
			return err
		}
	}
	return nil
}

// list returns the names in a directory, which need not exist.
func (d Dir) list(path string) ([]string, error) {
	names, err := d.Disk.List(path)
	return names, ignoreAbsent(err)
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Streams returns the streams that have a directory.
func (d Dir) Streams() (ids []streambed.StreamID, _ error) {
	names, err := d.list(d.root())
	for _, name := range names {
		if id, err := hex.DecodeString(name); err == nil && len(id) == len(streambed.StreamID{}) {
			ids = append(ids, streambed.StreamID(id))
		}
	}
	return ids, err
}

// Files returns a stream's files, in the order of their segments, and whether it has a directory.
func (d Dir) Files(id streambed.StreamID) (files []Name, exists bool, _ error) {
	names, err := d.Disk.List(d.streamDir(id))
	for _, text := range names {
		if name, ok := parseName(text); ok {
			files = append(files, name)
		}
	}
	slices.SortFunc(files, func(a, b Name) int { return cmp.Compare(a.FirstEnd, b.FirstEnd) })
	return files, err == nil, ignoreAbsent(err)
}

// Remove deletes files, durably.
func (d Dir) Remove(id streambed.StreamID, files []Name) error {
	for _, name := range files {
		if err := ignoreAbsent(d.Disk.Remove(d.path(id, name))); err != nil {
			return err
		}
	}
	return d.syncDirs(d.streamDir(id))
}

// RemoveIfEmpty deletes a stream's directory if it has no files. It must not run beside an Append to that stream.
func (d Dir) RemoveIfEmpty(id streambed.StreamID) error {
	names, err := d.list(d.streamDir(id))
	if err != nil || len(names) > 0 {
		return err
	}
	return ignoreAbsent(d.Disk.Remove(d.streamDir(id)))
}

// CopyTo puts every file in another store's directory, durably, with a function such as [vfs.Copy].
func (d Dir) CopyTo(store string, copyFile func(disk vfs.FS, from, to string) error) error {
	target := Dir{d.Disk, store}
	ids, err := d.Streams()
	if err != nil || len(ids) == 0 {
		return err
	}
	for _, id := range ids {
		files, _, err := d.Files(id)
		err = cmp.Or(err, d.Disk.MkdirAll(target.streamDir(id), pebblehooks.PrivateDir))
		for i := 0; i < len(files) && err == nil; i++ {
			err = copyFile(d.Disk, d.path(id, files[i]), target.path(id, files[i]))
		}
		if err = cmp.Or(err, d.syncDirs(target.streamDir(id))); err != nil {
			return err
		}
	}
	return d.syncDirs(target.root(), store)
}

// A Reader reads segments, and keeps the last file open. Close it.
type Reader struct {
	Dir  Dir
	file vfs.File
	id   streambed.StreamID
	name Name
}

// Read returns a segment, in buffer if that has room.
func (r *Reader) Read(id streambed.StreamID, p Pointer, buffer []byte) (_ []byte, err error) {
	if r.file == nil || r.id != id || r.name != p.File {
		r.Close()
		r.id, r.name = id, p.File
		if r.file, err = r.Dir.Disk.Open(r.Dir.path(id, p.File)); err != nil {
			r.file = nil
		}
	}
	if err == nil {
		buffer = slices.Grow(buffer[:0], int(p.Size))[:p.Size]
		_, err = io.ReadFull(io.NewSectionReader(r.file, p.At, p.Size), buffer)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: %s, at byte %d", ErrMissing, r.Dir.path(id, p.File), p.At)
	}
	return buffer, err
}

// Close releases the open file, if any.
func (r *Reader) Close() {
	if r.file != nil {
		_ = r.file.Close() // Nothing was written.
		r.file = nil
	}
}
