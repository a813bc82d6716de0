package engine

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Errors of [Open], to match with [errors.Is].
var (
	// ErrLocked says that the directory is already open, in this process or another.
	ErrLocked = errors.New("streambed: directory is already open")
	// ErrFormat says that the directory is not in a format that this release reads. It was not touched.
	ErrFormat = errors.New("streambed: unknown format")
)

const (
	formatVersion = 1
	formatFile    = "STREAMBED"
	formatText    = "streambed format %d\n"
	pebbleDir     = "pebble"
	privateDir    = 0o700
)

// claim checks dir's format, making the directory if need be, and locks it. It returns Pebble's directory.
func claim(disk vfs.FS, dir string) (string, *pebble.Lock, error) {
	formatted, err := checkFormat(disk, dir)
	if err != nil {
		return "", nil, err
	}
	if !formatted {
		if err := makeDir(disk, dir); err != nil {
			return "", nil, err
		}
	}
	path := disk.PathJoin(dir, pebbleDir)
	if err := makeDir(disk, path); err != nil {
		return "", nil, err
	}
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
		return "", nil, fmt.Errorf("%w; one process holds a directory, so share its store or close it first (%w)", ErrLocked, err)
	}
	if !formatted {
		if err := writeFormat(disk, dir); err != nil {
			return "", nil, errors.Join(err, lock.Close())
		}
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
	file, err := disk.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, formatText, formatVersion)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := disk.Rename(path+".new", path); err != nil {
		return err
	}
	return syncDir(disk, dir)
}

// makeDir makes path and its missing parents, durably.
func makeDir(disk vfs.FS, path string) error {
	if _, err := disk.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	parent := disk.PathDir(path)
	if parent != path {
		if err := makeDir(disk, parent); err != nil {
			return err
		}
	}
	if err := disk.MkdirAll(path, privateDir); err != nil {
		return err
	}
	return syncDir(disk, parent)
}

func syncDir(disk vfs.FS, path string) error {
	dir, err := disk.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
