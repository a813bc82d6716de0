package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/pflag"

	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/protocol"
)

const (
	// markFile says that a directory holds a whole store. See docs/format.md.
	markFile = "STREAMBED"
	// scratchDir, in the store's directory, is where a backup waits as hard links to be copied.
	scratchDir = "streambed.tmp"
)

var dirBackend = backend{
	flag: "dir", usage: "the store's `directory`, if no process has it open",
	prepare: func(c *console, _ *pflag.FlagSet) opener {
		return func(_ context.Context, dir string) (protocol.Store, error) {
			// A mistyped path must not become a new store.
			if err := hasStore(dir); errors.Is(err, fs.ErrNotExist) {
				return nil, exitNotFound.errorf("there is no store in %s; check the path, or make one with 'streambed init --dir %[1]s'", shellWord(dir))
			} else if err != nil {
				return nil, err
			}
			return c.openDir(dir)
		}
	},
}

// hasStore returns an error matching [fs.ErrNotExist] if dir holds no store.
func hasStore(dir string) error {
	_, err := os.Stat(filepath.Join(dir, markFile))
	return err
}

// dirSize returns the bytes in the files under dir that can be read.
func dirSize(dir string) (bytes int64) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if path == scratchDir {
			return fs.SkipDir
		}
		if err == nil && entry.Type().IsRegular() {
			if file, err := entry.Info(); err == nil {
				bytes += file.Size()
			}
		}
		return nil
	})
	return bytes
}

// openEngine opens or makes a store.
func openEngine(dir string, options engine.Options) (*engine.Store, error) {
	store, err := engine.Open(dir, options)
	if errors.Is(err, engine.ErrLocked) {
		return nil, exitUnavailable.errorf("another process has %s open; use its server with --server, or stop that process", shellWord(dir))
	} else if err != nil {
		return nil, err
	}
	// A process that was killed during a backup has left links that keep old tables on disk.
	if err := os.RemoveAll(filepath.Join(dir, scratchDir)); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

// A dirStore is a store that one command has to itself.
type dirStore struct {
	*engine.Store
	dir  string
	disk *countingFS
}

func (c *console) openDir(dir string) (*dirStore, error) {
	disk := &countingFS{FS: vfs.Default}
	// To read or verify an older release's store, or its backup, must not shut that release out.
	store, err := openEngine(dir, engine.Options{Logger: c.logger(), FS: disk, DeferUpgrade: true})
	return &dirStore{store, dir, disk}, err
}

// Backup makes a true copy. The engine's is hard links, which would share any damage with the store.
func (d *dirStore) Backup(ctx context.Context, target string) error {
	links := filepath.Join(d.dir, scratchDir)
	err := d.Store.Backup(ctx, links)
	if err == nil {
		err = engine.Restore(ctx, links, target, engine.Options{})
	}
	return errors.Join(err, os.RemoveAll(links))
}

// reclaim takes what was deleted off the disk now in a directory, where no process will stay to do it later.
func (c *console) reclaim(ctx context.Context, store protocol.Store) error {
	dir, ok := store.(*dirStore)
	if !ok {
		return nil
	}
	err := c.withProgress(func() string { return "Reclaiming space" }, func() error {
		if err := dir.Tidy(ctx); err != nil {
			return err
		}
		return dir.Scrub(ctx)
	})
	// Removing a stream is the way out of damage, and that has been done.
	if errors.Is(err, engine.ErrDamaged) {
		c.notef("A damaged file could not be rewritten, so it still takes space. 'streambed verify' names it.")
		return nil
	}
	return err
}
