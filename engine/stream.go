package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// maxIdleStreams is about how many streams stay in memory with nobody using them.
const maxIdleStreams = 16 << 10

// A stream is one stream in memory. Its two halves have a lock each, so that
// readers and the committer never wait for a writer.
type stream struct {
	store *Store
	id    streambed.StreamID
	// refs counts the calls and unsynced writes that keep the stream in memory.
	refs atomic.Int32
	// loaded is set once the stream has been read from disk, or created.
	loaded atomic.Bool

	// The writer's half runs ahead of the disk.
	writer lock
	state  *index.Stream // nil if there is no such stream
	last   *group        // the group of the newest write
	saved  *group        // the group of the newest checkpoint

	// The readers' half is the durable watermark.
	mu        sync.Mutex
	exists    bool
	visible   index.Snapshot
	tailBytes int
	// shared is a copy of visible, made when a reader first asks for it.
	shared    atomic.Pointer[version]
	followers atomic.Int32
}

// A version is a stream as it stood. All its readers share it, with no lock.
type version struct {
	index.Snapshot
	// moved is closed when there is a newer one.
	moved chan struct{}
}

type streamCache struct {
	store *Store
	mu    sync.Mutex
	byID  map[streambed.StreamID]*stream
	// evictAt is the size at which to look for idle streams.
	evictAt int
}

// get returns the stream, perhaps not loaded, with a reference that the caller drops with release.
func (c *streamCache) get(id streambed.StreamID) *stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	st := c.byID[id]
	if st == nil {
		if len(c.byID) >= c.evictAt {
			c.evict()
		}
		st = &stream{store: c.store, id: id, writer: newLock()}
		c.byID[id] = st
	}
	st.refs.Add(1)
	return st
}

// evict forgets a random quarter of the bound. A busy stream that is unlucky
// costs one load, which is cheaper than keeping an order of use on every call.
func (c *streamCache) evict() {
	if c.byID == nil {
		c.byID = map[streambed.StreamID]*stream{}
	}
	idle := 0
	for id, st := range c.byID {
		if st.refs.Load() == 0 {
			if idle++; idle > maxIdleStreams*3/4 {
				delete(c.byID, id)
			}
		}
	}
	c.evictAt = max(maxIdleStreams, len(c.byID)+max(len(c.byID), maxIdleStreams)/4)
}

func (st *stream) release() { st.refs.Add(-1) }

// acquire returns a loaded stream, to be released. It is called inside the gate.
func (s *Store) acquire(ctx context.Context, id streambed.StreamID) (*stream, error) {
	st := s.streams.get(id)
	if !st.loaded.Load() {
		if err := s.load(ctx, st); err != nil {
			st.release()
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
	state, err := index.Load(view{s.db, st.id}, st.id)
	if errors.Is(err, streambed.ErrNotFound) {
		err = cmp.Or(index.Remains(view{s.db, st.id}, st.id), err)
	}
	if err != nil {
		return err
	}
	st.mu.Lock()
	st.state, st.exists, st.visible.Head = state, true, state.Head
	st.mu.Unlock()
	st.loaded.Store(true)
	return nil
}

// version returns what readers may see.
func (st *stream) version() (*version, error) {
	if v := st.shared.Load(); v != nil {
		return v, nil
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if !st.exists {
		return nil, index.NotFound(st.id)
	}
	if st.shared.Load() == nil {
		st.shared.Store(&version{st.visible, make(chan struct{})})
	}
	return st.shared.Load(), nil
}

// show moves the watermark over a write that is now durable, and wakes the followers.
func (s *Store) show(u *update) {
	st := u.stream
	st.mu.Lock()
	if st.visible.Latest() != u.head.Latest() || u.deleted {
		s.extendTail(st, u.records)
	}
	st.exists, st.visible.Head = !u.deleted, u.head
	old := st.shared.Swap(nil)
	st.mu.Unlock()
	if old != nil {
		close(old.moved)
	}
	st.release()
}
