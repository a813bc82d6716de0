package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine/internal/pebblehooks"
	"github.com/streambed/streambed/engine/internal/segmentfile"
)

// partialDir is what Pebble's directory is called until a copy is whole.
const partialDir = "partial"

// Backup writes a copy of the store to dir, which must be empty or absent, while the store serves.
//
// The copy is the store at one moment during the call, so it has all that was
// acknowledged before. On the store's own filesystem it is made of hard links.
func (s *Store) Backup(ctx context.Context, dir string) error {
	err := s.longRunning(ctx, func(ctx context.Context) error {
		return createCopy(s.disk, dir, func(path string) (int, error) {
			err := s.keepFiles(ctx, func() error {
				if err := s.flush(ctx); err != nil {
					return err
				}
				if err := pebblehooks.CopyTables(s.db, s.disk, path); err != nil {
					return err
				}
				// Afterwards, since a file that is begun meanwhile may be linked too.
				defer s.files.backups.Add(1)
				return s.files.CopyTo(dir, until(ctx, vfs.LinkOrCopy))
			})
			return int(s.format.Load()), cmp.Or(err, context.Cause(ctx), context.Cause(s.healthy))
		})
	})
	if err != nil {
		return fmt.Errorf("backing up to %s: %w", dir, err)
	}
	return nil
}

// Restore copies a backup, or a store that is not open, to dir, which must be
// empty or absent. The store there has the same [Store.ID] and format. Of the options it uses FS.
func Restore(ctx context.Context, backup, dir string, options Options) error {
	if err := restore(ctx, options.disk(), backup, dir); err != nil {
		return fmt.Errorf("restoring %s to %s: %w", backup, dir, err)
	}
	return nil
}

func restore(ctx context.Context, disk vfs.FS, backup, dir string) (err error) {
	version, err := checkFormat(disk, backup)
	if err != nil {
		return err
	}
	if version == 0 {
		return fmt.Errorf("%w: it has no %s file, so it is not a finished backup", ErrFormat, formatFile)
	}
	source := disk.PathJoin(backup, pebbleDir)
	// A backup that was never opened has no lock, and may be on a read-only disk.
	if _, err = disk.Stat(disk.PathJoin(source, pebblehooks.LockFile)); err == nil {
		_, lock, lockErr := lockDir(disk, source)
		if lockErr != nil {
			return lockErr
		}
		defer func() { err = errors.Join(err, lock.Close()) }()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	names, err := disk.List(source)
	if err != nil {
		return err
	}
	return createCopy(disk, dir, func(path string) (int, error) {
		err := disk.MkdirAll(path, pebblehooks.PrivateDir)
		for _, name := range names {
			if err = cmp.Or(err, ctx.Err()); err == nil && name != pebblehooks.LockFile {
				err = vfs.Copy(disk, disk.PathJoin(source, name), disk.PathJoin(path, name))
			}
		}
		if err == nil {
			err = segmentfile.Dir{Disk: disk, Store: backup}.CopyTo(dir, until(ctx, vfs.Copy))
		}
		return version, err
	})
}

// until returns a copyFile that fails once ctx has ended.
func until(ctx context.Context, copyFile func(disk vfs.FS, from, to string) error) func(vfs.FS, string, string) error {
	return func(disk vfs.FS, from, to string) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return copyFile(disk, from, to)
	}
}

// createCopy makes an empty dir a store, with Pebble's files from write, which returns their format.
// The format file comes last and marks it complete.
func createCopy(disk vfs.FS, dir string, write func(path string) (version int, _ error)) error {
	if dir == "" {
		return fmt.Errorf("%w: name a directory for the copy", streambed.ErrInvalid)
	}
	if names, err := disk.List(dir); len(names) > 0 {
		return fmt.Errorf("%w: the directory holds %q; name an empty or new one", fs.ErrExist, slices.Min(names))
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	partial, whole := disk.PathJoin(dir, partialDir), disk.PathJoin(dir, pebbleDir)
	var version int
	for _, step := range []func() error{
		func() error { return makeDir(disk, dir) },
		func() (err error) {
			version, err = write(partial)
			return err
		},
		func() error { return pebblehooks.SyncDir(disk, partial) },
		func() error { return disk.Rename(partial, whole) },
		func() error { return pebblehooks.SyncDir(disk, dir) },
		func() error { return writeFormat(disk, dir, version) },
	} {
		if err := step(); err != nil {
			for _, name := range []string{formatFile, formatFile + newSuffix, pebbleDir, partialDir, segmentfile.DirName} {
				err = errors.Join(err, disk.RemoveAll(disk.PathJoin(dir, name)))
			}
			return err
		}
	}
	return nil
}
