package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine/internal/pebblehooks"
	"github.com/streambed/streambed/index"
)

// Verify reads the whole store, while it serves, and returns the damage that it finds.
//
// It checks every file's checksums, every stream's segments, digests, offsets and
// stages, and every name. Damage to a file is reported once with no Stream, and
// again for each stream that it affects. The error is for a check that could not be finished.
func (s *Store) Verify(ctx context.Context) (found []*streambed.CorruptError, err error) {
	err = s.longRunning(ctx, func(ctx context.Context) error {
		// What is only in the log cannot be checked while that is being written.
		err := s.flush(ctx)
		if err == nil {
			found, err = s.verifyFiles(ctx)
		}
		if err != nil {
			return err
		}
		if len(found) > 0 {
			// The cache's undamaged copies would hide which streams are affected.
			pebblehooks.EmptyCache(s.cache)
		}
		return s.keepFiles(ctx, func() error {
			snapshot := s.db.NewSnapshot()
			inStreams, err := index.Verify(cancellable{view{store: s, keys: snapshot}, ctx})
			found = append(found, inStreams...)
			return errors.Join(err, snapshot.Close())
		})
	})
	return found, err
}

func (s *Store) verifyFiles(ctx context.Context) (found []*streambed.CorruptError, err error) {
	// A file that has gone was replaced since it was listed. If Pebble still needs it, reading the streams tells.
	note := func(err error) error {
		if pebble.IsCorruptionError(err) || errors.Is(err, ErrDamaged) {
			found = append(found, &streambed.CorruptError{Cause: err})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if err := note(pebblehooks.CheckLogs(s.disk, s.path, false)); err != nil {
		return nil, err
	}
	levels, err := s.db.SSTables()
	checked := map[string]bool{}
	for _, level := range levels {
		for _, table := range level {
			if name := pebblehooks.TableFile(table); err == nil && !checked[name] {
				checked[name] = true
				err = errors.Join(note(s.verifyTable(ctx, s.disk.PathJoin(s.path, name))), ctx.Err())
			}
		}
	}
	return found, err
}

// verifyTable reads a table from the disk, not from the cache.
func (s *Store) verifyTable(ctx context.Context, path string) error {
	file, err := s.disk.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	options := s.pebbleOptions()
	options.EnsureDefaults()
	reader, err := sstable.NewReader(ctx, readable, options.MakeReaderOptions())
	if err != nil {
		err = errors.Join(err, readable.Close())
	} else {
		err = errors.Join(reader.ValidateBlockChecksums(), reader.Close())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// A cancellable is a view whose scans end with a context.
type cancellable struct {
	view
	ctx context.Context
}

func (v cancellable) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	return v.view.Scan(lo, hi, order, func(key, value []byte) (bool, error) {
		if err := v.ctx.Err(); err != nil {
			return false, err
		}
		return visit(key, value)
	})
}
