package engine

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
)

// A stream is one stream in memory. Its two halves have a lock each, so that
// readers and the committer never wait for a writer.
type stream struct {
	store *Store
	id    streambed.StreamID
	// loaded is set once the stream has been read from disk, or created.
	loaded atomic.Bool

	// The writer's half runs ahead of the disk.
	writer lock
	state  *index.Stream // nil if there is no such stream
	last   *group        // the group of the newest write
	saved  *group        // the group of the newest checkpoint
	file   streamFile

	// writes is used only by the committer.
	writes periodWrites

	// The readers' half is the durable watermark.
	core.Watermark
}

// acquire returns a loaded stream, to be released. It is called inside the gate.
func (s *Store) acquire(ctx context.Context, id streambed.StreamID) (*stream, error) {
	st := s.streams.Get(id)
	if !st.loaded.Load() {
		if err := s.load(ctx, st); err != nil {
			st.Release()
			return nil, err
		}
	}
	return st, nil
}

// load can trust the disk: a stream with an unsynced write is never evicted.
func (s *Store) load(ctx context.Context, st *stream) error {
	if err := st.writer.acquire(ctx); err != nil {
		return err
	}
	defer st.writer.release()
	if st.loaded.Load() {
		return nil
	}
	// Only a purge writes to a stream that is not loaded.
	if err := s.commits.wait(ctx, st.last); err != nil {
		return err
	}
	state, err := index.Load(s.view(st.id), st.id)
	if errors.Is(err, streambed.ErrNotFound) {
		err = cmp.Or(index.Remains(s.view(st.id), st.id), err)
	}
	if err != nil {
		return err
	}
	st.state = state
	st.Show(&s.tails, &state.Head, nil)
	st.loaded.Store(true)
	return nil
}

// publish moves the watermark over a write that is now durable, and wakes the followers.
func (s *Store) publish(u *update) {
	head := &u.head
	if u.deleted {
		head = nil
	}
	u.stream.Show(&s.tails, head, u.records)
	u.stream.Release()
}
