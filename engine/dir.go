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
)

// Errors of [Open], to match with [errors.Is].
var (
	// ErrLocked says that the directory is already open, in this process or another.
	ErrLocked = errors.New("streambed: directory is already open")
	// ErrFormat says that the directory is not in a format that this release reads. It was not touched.
	ErrFormat = errors.New("streambed: unknown format")
	// ErrDamaged says that a file which the whole store rests on is corrupt. Restore a backup.
	ErrDamaged = errors.New("streambed: directory is damaged")
)

const (
	formatVersion = 1
	formatFile    = "STREAMBED"
	formatText    = "streambed format %d\n"
	pebbleDir     = "pebble"
	newSuffix     = ".new"
	privateDir    = 0o700
)

// prepareDir checks dir's format, making the directory if need be, and locks it. It returns Pebble's directory.
func prepareDir(disk vfs.FS, dir string) (string, *pebble.Lock, error) {
	formatted, err := checkFormat(disk, dir)
	if err != nil {
		return "", nil, err
	}
	path := disk.PathJoin(dir, pebbleDir)
	if _, err := disk.Stat(path); err != nil || !formatted {
		if err := makeDir(disk, path); err != nil {
			return "", nil, err
		}
	}
	path, lock, err := lockDir(disk, path)
	if err == nil && !formatted {
		if err := writeFormat(disk, dir); err != nil {
			return "", nil, errors.Join(err, lock.Close())
		}
	}
	return path, lock, err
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

func checkFormat(disk vfs.FS, dir string) (formatted bool, err error) {
	file, err := disk.Open(disk.PathJoin(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	text, err := io.ReadAll(io.LimitReader(file, 64))
	if err = errors.Join(err, file.Close()); err != nil {
		return false, err
	}
	var version int
	if _, err := fmt.Sscanf(string(text), formatText, &version); err != nil {
		return false, fmt.Errorf("%w: its %s file says %q", ErrFormat, formatFile, text)
	}
	if version != formatVersion {
		return false, fmt.Errorf("%w: the directory has format %d and this release reads %d; upgrade streambed", ErrFormat, version, formatVersion)
	}
	return true, nil
}

// writeFormat renames the file into place, so that a power cut leaves it whole or absent.
func writeFormat(disk vfs.FS, dir string) error {
	path := disk.PathJoin(dir, formatFile)
	file, err := disk.Create(path+newSuffix, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, formatText, formatVersion)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := disk.Rename(path+newSuffix, path); err != nil {
		return err
	}
	return syncDir(disk, dir)
}

// makeDir makes path and its missing parents, durably. It syncs every parent,
// since one that exists may have been left unsynced by an earlier try.
func makeDir(disk vfs.FS, path string) error {
	if err := disk.MkdirAll(path, privateDir); err != nil {
		return err
	}
	for parent := disk.PathDir(path); parent != path; path, parent = parent, disk.PathDir(parent) {
		// A directory that this process cannot read, or that cannot be synced, is not one that it made.
		err := syncDir(disk, parent)
		if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.EROFS) {
			return err
		}
	}
	return nil
}

func syncDir(disk vfs.FS, path string) error {
	dir, err := disk.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
