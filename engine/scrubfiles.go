package engine

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/engine/internal/pebblehooks"
	"github.com/streambed/streambed/internal/flow"
)

// scrubSegmentFiles removes the files of large appends that no key points to. It looks at all of them, as after Open.
func (s *Store) scrubSegmentFiles(ctx context.Context) error {
	s.files.swept = false
	return s.removeUnswept(ctx)
}

// A logRemover is a filesystem on which Pebble does not reuse the logs that a scrub has condemned.
// A reused log keeps its old records until they are overwritten, and one that awaits reuse keeps them all.
type logRemover struct {
	vfs.FS
	mu        sync.Mutex
	condemned []string
}

func (d *logRemover) Unwrap() vfs.FS { return d.FS }

func (d *logRemover) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Pebble can still remember a log that an earlier scrub removed.
	if _, err := d.Stat(old); !errors.Is(err, fs.ErrNotExist) && !slices.Contains(d.condemned, old) {
		return d.FS.ReuseForWrite(old, path, category)
	}
	if err := removeAll(d.FS, old); err != nil {
		return nil, err
	}
	return d.Create(path, category)
}

// condemn returns the logs in dir, none of which is reused from now on.
func (d *logRemover) condemn(dir string) (logs []string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.condemned, err = listFiles(d.FS, dir, pebblehooks.IsLog)
	return d.condemned, err
}

// scrubLogs replaces every log with a new file.
func (s *Store) scrubLogs(ctx context.Context) error {
	logs, err := s.scrubber.logs.condemn(s.path)
	if err != nil {
		return err
	}
	// A flush starts a new log, and leaves nothing that the others are needed for.
	if err := s.flush(ctx); err != nil {
		return err
	}
	return removeAll(s.disk, logs...)
}

const (
	// fillerSpace starts no key of package index.
	fillerSpace = 0
	// maxFillers bounds the tables that one flush adds for the sake of a new manifest.
	maxFillers = 256
)

// splitFillers extends a policy so that each key in fillerSpace gets a table of its own.
func splitFillers(policy pebble.SpanPolicyFunc) pebble.SpanPolicyFunc {
	return func(start []byte) (pebble.SpanPolicy, []byte, error) {
		if len(start) > 0 && start[0] == fillerSpace {
			return pebble.SpanPolicy{}, slices.Concat(start, []byte{0}), nil
		}
		return policy(start)
	}
}

// scrubManifest replaces the manifest, which has the first and last key of every table since it was begun.
// Pebble has no call for that, so empty tables are made and compacted away until the edits outnumber the tables.
func (s *Store) scrubManifest(ctx context.Context) error {
	old, err := listFiles(s.disk, s.path, pebblehooks.IsManifest)
	if err != nil {
		return err
	}
	for count := 4; !s.hasNewerManifest(old); count = min(2*count, maxFillers) {
		fillers := make([][]byte, count)
		for i := range fillers {
			fillers[i] = binary.BigEndian.AppendUint16([]byte{fillerSpace}, uint16(i))
		}
		if err := s.flushTombstones(ctx, fillers); err != nil {
			return err
		}
		if err := s.compact(ctx, []byte{fillerSpace}, []byte{fillerSpace + 1}); err != nil {
			return err
		}
	}
	// After a failure Pebble believes in a new manifest that is not on disk.
	if err := context.Cause(s.healthy); err != nil {
		return err
	}
	return removeAll(s.disk, old...)
}

// hasNewerManifest reports whether the current manifest is known to be none of old.
func (s *Store) hasNewerManifest(old []string) bool {
	current := s.scrubber.manifest.Load()
	return current != nil && !slices.Contains(old, s.disk.PathJoin(s.path, s.disk.PathBase(*current)))
}

// awaitObsolete waits for Pebble to delete the tables that it has replaced, which it does once their last iterator has closed.
func (s *Store) awaitObsolete(ctx context.Context) error {
	objects := s.db.ObjProvider()
	// Some are the output of a compaction under way, and will become live.
	for files := objects.List(); ; {
		levels, err := s.db.SSTables()
		if err != nil {
			return err
		}
		live := map[uint64]bool{}
		for _, table := range slices.Concat(levels...) {
			live[uint64(table.BackingSSTNum)] = true
		}
		names, err := s.disk.List(s.path)
		if err != nil {
			return err
		}
		files = slices.DeleteFunc(files, func(file objstorage.ObjectMetadata) bool {
			return live[uint64(file.DiskFileNum)] || !slices.Contains(names, s.disk.PathBase(objects.Path(file)))
		})
		if len(files) == 0 {
			return pebblehooks.SyncDir(s.disk, s.path)
		}
		if cause := s.scrubber.undeleted.Load(); cause != nil {
			return fmt.Errorf("an obsolete table stays until the store is reopened: %w", *cause)
		}
		if err := flow.Pause(ctx, scrubPoll, nil); err != nil {
			return err
		}
	}
}

// listFiles returns the paths of the files of one kind.
func listFiles(disk vfs.FS, dir string, isKind func(name string) bool) (paths []string, _ error) {
	names, err := disk.List(dir)
	for _, name := range names {
		if isKind(name) {
			paths = append(paths, disk.PathJoin(dir, name))
		}
	}
	return paths, err
}

// removeAll removes the files that Pebble has not.
func removeAll(disk vfs.FS, paths ...string) error {
	for _, path := range paths {
		if err := disk.Remove(path); flow.Ignore(err, fs.ErrNotExist) != nil {
			return err
		}
	}
	return nil
}
