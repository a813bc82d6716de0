package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine/internal/segmentfile"
	"github.com/streambed/streambed/index"
)

const (
	// A stream's first few large appends go to Pebble. For one image in a chat, a file costs more than it saves.
	largeAppendsBeforeFile = 4
	// A file is for so many large appends' worth of its stream's bytes, and so many records, whether or not it
	// holds them. That bounds the space that one record keeps in use, and the search for a key that points to it.
	fileLargeAppends, fileRecords = 128, 1 << 16
	// allKeepers is more than can ever need the files to stay.
	allKeepers = 1 << 30
)

// files keeps the segments of large appends out of Pebble: see package segmentfile.
type files struct {
	segmentfile.Dir
	// backups counts those made. A file that one may have linked takes no more segments.
	backups atomic.Int64
	// Each call that needs every file to stay holds one of keep, and a removal holds all.
	keep *semaphore.Weighted
	// swept says that the files found at Open have been noted. Only a removal uses it.
	swept bool

	mu sync.Mutex
	// unswept are the streams that may have files to remove.
	unswept map[streambed.StreamID]struct{}
}

// A streamFile is where a stream's next large append goes. It is part of the writer's half.
type streamFile struct {
	segmentfile.File
	// largeAppends counts those since the stream was loaded.
	largeAppends int
	// The stream's bytes and the store's backups when the file was begun.
	bytesBefore, backups int64
}

// wantsFile reports whether a transaction's segments are to go to a file. It is called once for each, under the stream's lock.
func (s *Store) wantsFile(st *stream, tx *index.Tx) bool {
	if int64(tx.AppendedBytes) < s.budget.largeAppend {
		return false
	}
	st.file.largeAppends++
	return st.file.largeAppends > largeAppendsBeforeFile
}

// moveToFile writes a transaction's segments to the stream's file, and leaves pointers in their place.
// If it cannot, it leaves the segments: Pebble's log knows how to wait for room.
func (s *Store) moveToFile(st *stream, tx *index.Tx) {
	var writes []*index.Write
	var segments [][]byte
	f, head := &st.file, &st.state.Head
	full := f.Size == 0 || f.backups != s.files.backups.Load() || head.End-f.Name.FirstEnd > fileRecords ||
		head.Bytes-f.bytesBefore > fileLargeAppends*s.budget.largeAppend || f.Size > fileLargeAppends*s.budget.largeAppend
	for i := range tx.Writes {
		w := &tx.Writes[i]
		_, end, isSegment := index.ParseSegmentKey(w.Key)
		if !isSegment || w.Value == nil {
			continue
		}
		if full {
			f.File, f.bytesBefore, f.backups = segmentfile.NewFile(end), head.Bytes, s.files.backups.Load()
			full = false
		}
		if end-f.Name.FirstEnd <= fileRecords {
			writes, segments = append(writes, w), append(segments, w.Value)
		}
	}
	pointers, err := s.files.Append(st.id, &f.File, segments)
	if err != nil {
		*f = streamFile{}
		s.files.noteFreed(st.id)
		if errors.Is(err, segmentfile.ErrSync) {
			s.fail(err)
		}
		s.log.Debug("streambed: a large append goes to the log", "stream", st.id, "error", err)
		return
	}
	for i, w := range writes {
		w.Value = pointers[i].Encode()
	}
}

// noteFreed remembers that some of a stream's segments have been deleted.
func (f *files) noteFreed(id streambed.StreamID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unswept[id] = struct{}{}
}

// keepFiles runs f while no file is removed.
func (s *Store) keepFiles(ctx context.Context, f func() error) error {
	if err := s.files.keep.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.compactor.Wake()
	defer s.files.keep.Release(1)
	return f()
}

// removeFiles durably removes the files that deletions, or a crash, have left with no key.
// It waits for any Backup or Verify. It is called inside the gate.
func (s *Store) removeFiles(ctx context.Context) error {
	if err := s.files.keep.Acquire(ctx, allKeepers); err != nil {
		return err
	}
	defer s.files.keep.Release(allKeepers)
	return s.removeUnswept(ctx)
}

// tryRemoveFiles is removeFiles for the background pass, which does not wait: keepFiles wakes it.
func (s *Store) tryRemoveFiles(ctx context.Context) error {
	if !s.files.keep.TryAcquire(allKeepers) {
		return nil
	}
	defer s.files.keep.Release(allKeepers)
	return s.removeUnswept(ctx)
}

func (s *Store) removeUnswept(ctx context.Context) (err error) {
	f := &s.files
	if !f.swept {
		ids, err := f.Streams()
		if err != nil {
			return err
		}
		for _, id := range ids {
			f.noteFreed(id)
		}
		f.swept = true
	}
	f.mu.Lock()
	unswept := f.unswept
	f.unswept = map[streambed.StreamID]struct{}{}
	f.mu.Unlock()
	for id := range unswept {
		if failure := s.removeFilesOf(ctx, id); failure != nil {
			f.noteFreed(id)
			err = failure
		}
	}
	return err
}

func (s *Store) removeFilesOf(ctx context.Context, id streambed.StreamID) error {
	names, exists, err := s.files.Files(id)
	if !exists {
		return err
	}
	st := s.streams.Get(id)
	defer st.Release()
	// After this, every pointer to those files that there will ever be is in Pebble.
	g, err := s.submit(ctx, st, func(*index.Tx) error {
		st.file.File = segmentfile.File{}
		return nil
	})
	if err = errors.Join(err, s.commits.wait(ctx, g)); err != nil {
		return err
	}
	var unused []segmentfile.Name
	for _, name := range names {
		if used, err := s.view(id).pointsTo(name); err != nil {
			return err
		} else if !used {
			unused = append(unused, name)
		}
	}
	// Pebble shows a deletion before it is durable.
	if err := s.commits.wait(ctx, s.commits.syncing.Load()); err != nil {
		return err
	}
	if err := s.files.Remove(id, unused); err != nil || len(unused) < len(names) {
		return err
	}
	_, err = s.submit(ctx, st, func(*index.Tx) error { return s.files.RemoveIfEmpty(id) })
	return err
}

// pointsTo reports whether any key of the view's stream points to a file.
func (v view) pointsTo(file segmentfile.Name) (found bool, _ error) {
	keys := index.SegmentsEnding(v.stream, file.FirstEnd, file.FirstEnd+fileRecords)
	err := v.scanStored(keys.Lo, keys.Hi, index.Ascending, func(_, value []byte) (bool, error) {
		p, isPointer := segmentfile.ParsePointer(value)
		found = isPointer && p.File == file
		// A stream writes to one file at a time, so one that began later ends the search.
		return !found && (!isPointer || p.File.FirstEnd < file.FirstEnd), nil
	})
	return found, err
}
