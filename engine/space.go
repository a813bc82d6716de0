package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
)

const (
	// measureEvery bounds how long other programs can fill the disk unnoticed.
	measureEvery = 100 * time.Millisecond
	// maxFreed bounds the streams remembered as having space to give back. Pebble gets to the rest in its own time.
	maxFreed = 1024
)

// space keeps part of the disk free. Pebble needs room even to delete, and
// every write waits while its log cannot grow, so records are refused well before that.
type space struct {
	disk  vfs.FS
	dir   string
	floor int64

	// credit is how many bytes can be taken, up to the time in expires, without asking the disk again.
	credit, expires atomic.Int64

	mu    sync.Mutex
	freed map[streambed.StreamID]index.Span
}

// free returns the disk's free bytes, if there is a floor and the disk can tell.
func (p *space) free() (int64, bool) {
	if p.floor < 0 {
		return 0, false
	}
	usage, err := p.disk.GetDiskUsage(p.dir)
	return int64(usage.AvailBytes), err == nil && usage.TotalBytes > 0
}

// take returns a [*streambed.NoSpaceError] unless there is room for entries above the floor.
func (p *space) take(now time.Time, entries []streambed.Entry) error {
	var bytes int64
	for i := range entries {
		bytes += int64(core.RecordBytes + len(entries[i].Body) + len(entries[i].Metadata))
	}
	// Unsigned, so that a clock that has gone back also counts as expiry.
	if p.credit.Add(-bytes) >= 0 && uint64(p.expires.Load()-now.UnixNano()) <= uint64(measureEvery) {
		return nil
	}
	free, known := p.free()
	if known && free-bytes < p.floor {
		p.credit.Store(0)
		return &streambed.NoSpaceError{FreeBytes: free, FloorBytes: p.floor}
	}
	credit := int64(maxGroupBytes)
	if known {
		// A record is on disk several times over: in the log, in a table and in that table's successor.
		credit = (free - bytes - p.floor) / 4
	}
	p.credit.Store(credit)
	p.expires.Store(now.Add(measureEvery).UnixNano())
	return nil
}

// tableRoom returns a check for the writes of one table, which leaves the last sixteenth of the floor to the log and the manifest.
func (p *space) tableRoom() func(bytes int) error {
	var credit int64
	return func(bytes int) error {
		if credit -= int64(bytes); credit >= 0 {
			return nil
		}
		reserve := p.floor / 16
		if free, known := p.free(); known && free-int64(bytes) < reserve {
			return fmt.Errorf("writing a table with %d bytes free: %w", free, syscall.ENOSPC)
		}
		credit = reserve / 4
		return nil
	}
}

func (s backend) Room(now time.Time, entries []streambed.Entry) error {
	full := s.space.take(now, entries)
	if full != nil {
		s.compactor.Wake()
	}
	return full
}

// noteFreed is called once a span of a stream's keys has been deleted.
func (s *Store) noteFreed(id streambed.StreamID, span index.Span) {
	s.scrubber.due.Store(true)
	s.space.noteFreed(id, span)
	s.files.noteFreed(id)
}

// freeDeleted gives back the space of what has been deleted.
func (s *Store) freeDeleted(ctx context.Context) error {
	return errors.Join(s.longRunning(ctx, s.tryRemoveFiles), s.compactDeleted(ctx))
}

// noteFreed remembers where a stream's keys have been deleted.
func (p *space) noteFreed(id streambed.StreamID, span index.Span) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.freed) >= maxFreed {
		for old := range p.freed {
			delete(p.freed, old)
			break
		}
	}
	p.freed[id] = span
}

// compactDeleted compacts what has been deleted, if space is short. Otherwise that is cheaper left to Pebble.
func (s *Store) compactDeleted(ctx context.Context) error {
	p := &s.space
	if free, known := p.free(); !known || free/2 >= p.floor {
		return nil
	}
	p.mu.Lock()
	freed := p.freed
	p.freed = map[streambed.StreamID]index.Span{}
	p.mu.Unlock()
	return s.longRunning(ctx, func(ctx context.Context) (err error) {
		for id, span := range freed {
			if failure := s.compact(ctx, span.Lo, span.Hi); failure != nil {
				p.noteFreed(id, span)
				err = errors.Join(failure, ctx.Err())
			}
		}
		return err
	})
}

// Compact is [Store.Tidy], and then rewrites the store's files without what has been merged or
// deleted. Programs need not call it: that space is bounded, and returns as more is written.
func (s *Store) Compact(ctx context.Context) error {
	if err := s.Tidy(ctx); err != nil {
		return err
	}
	return s.longRunning(ctx, func(ctx context.Context) error { return s.compact(ctx, []byte{0}, []byte{0xff}) })
}
