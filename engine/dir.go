package engine

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/engine/internal/pebblehooks"
)

// Errors of [Open], to match with [errors.Is].
var (
	// ErrLocked says that the directory is already open, in this process or another.
	ErrLocked = errors.New("streambed: directory is already open")
	// ErrFormat says that the directory is not in a format that this release reads. It was not touched.
	ErrFormat = errors.New("streambed: unknown format")
	// ErrDamaged says that a file which the whole store rests on is corrupt. Restore a backup.
	ErrDamaged = pebblehooks.ErrDamaged
)

const (
	formatVersion = 2
	formatFile    = "STREAMBED"
	formatText    = "streambed format %d\n"
	pebbleDir     = "pebble"
	newSuffix     = ".new"
)

// prepareDir checks the directory's format, making it if need be, and locks it.
func (s *Store) prepareDir() error {
	version, err := checkFormat(s.disk, s.dir)
	if err != nil {
		return err
	}
	s.format.Store(int64(version))
	if vfs.Root(s.disk) == vfs.Default {
		// The process may change its working directory while the store is open.
		if s.files.Store, err = filepath.Abs(s.dir); err != nil {
			return err
		}
	}
	path := s.disk.PathJoin(s.dir, pebbleDir)
	if _, err := s.disk.Stat(path); err != nil || version == 0 {
		if err := makeDir(s.disk, path); err != nil {
			return err
		}
	}
	s.path, s.lock, err = lockDir(s.disk, path)
	if err == nil && version == 0 {
		if err := s.upgrade(); err != nil {
			return errors.Join(err, s.lock.Close())
		}
	}
	return err
}

// upgrade marks the directory with this release's format, which keeps older releases out. It
// must come before any write. No value needs to change, since each format reads those before it.
func (s *Store) upgrade() error {
	if s.format.Load() == formatVersion {
		return nil
	}
	if err := writeFormat(s.disk, s.dir, formatVersion); err != nil {
		return err
	}
	s.format.Store(formatVersion)
	return nil
}

// lockDir locks Pebble's directory and returns its canonical path.
func lockDir(disk vfs.FS, path string) (_ string, _ *pebble.Lock, err error) {
	// Within one process Pebble tells directories apart by their path's text.
	if vfs.Root(disk) == vfs.Default {
		if path, err = filepath.Abs(path); err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		if err != nil {
			return "", nil, err
		}
	}
	lock, err := pebble.LockDirectory(path, disk)
	if _, unwritable := errors.AsType[*fs.PathError](err); unwritable {
		return "", nil, err
	} else if err != nil {
		return "", nil, fmt.Errorf("%w; one process holds a directory, so close it there first, or share its store with remote.Serve and remote.Dial (the lock: %w)", ErrLocked, err)
	}
	return path, lock, nil
}

// checkFormat returns the version of a directory's format, or 0 if it has none.
func checkFormat(disk vfs.FS, dir string) (version int, _ error) {
	file, err := disk.Open(disk.PathJoin(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	text, err := io.ReadAll(io.LimitReader(file, 64))
	if err = errors.Join(err, file.Close()); err != nil {
		return 0, err
	}
	if _, err := fmt.Sscanf(string(text), formatText, &version); err != nil || version < 1 {
		return 0, fmt.Errorf("%w: its %s file says %q", ErrFormat, formatFile, text)
	}
	if version > formatVersion {
		return 0, fmt.Errorf("%w: the directory has format %d and this release reads %d; upgrade streambed", ErrFormat, version, formatVersion)
	}
	return version, nil
}

// writeFormat renames the file into place, so that a power cut leaves it whole or absent.
func writeFormat(disk vfs.FS, dir string, version int) error {
	path := disk.PathJoin(dir, formatFile)
	file, err := disk.Create(path+newSuffix, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, formatText, version)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := disk.Rename(path+newSuffix, path); err != nil {
		return err
	}
	return pebblehooks.SyncDir(disk, dir)
}

// makeDir makes path and its missing parents, durably. It syncs every parent,
// since one that exists may have been left unsynced by an earlier try.
func makeDir(disk vfs.FS, path string) error {
	if err := disk.MkdirAll(path, pebblehooks.PrivateDir); err != nil {
		return err
	}
	for parent := disk.PathDir(path); parent != path; path, parent = parent, disk.PathDir(parent) {
		// A directory that this process cannot read, or that cannot be synced, is not one that it made.
		err := pebblehooks.SyncDir(disk, parent)
		if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.EROFS) {
			return err
		}
	}
	return nil
}
