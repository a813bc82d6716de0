package core

import (
	"sync"

	"github.com/streambed/streambed"
)

// MaxIdleStreams is about how many streams stay in memory with nobody using them.
const MaxIdleStreams = 8 << 10

// A cached is a store's own type for a stream in memory, which embeds a [Watermark].
type cached interface{ watermark() *Watermark }

func (w *Watermark) watermark() *Watermark { return w }

// Hold takes another reference to a stream that is held.
func (w *Watermark) Hold() { w.refs.Add(1) }

// Release drops a reference.
func (w *Watermark) Release() { w.refs.Add(-1) }

// A Cache has the streams that are in use, and some that were.
type Cache[Stream cached] struct {
	// New returns a stream that is not loaded.
	New func(streambed.StreamID) Stream

	mu   sync.Mutex
	byID map[streambed.StreamID]Stream
	// evictAt is the size at which to look for idle streams.
	evictAt int
}

// Get returns the stream, perhaps not loaded, with a reference that the caller drops with Release.
func (c *Cache[Stream]) Get(id streambed.StreamID) Stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	st, ok := c.byID[id]
	if !ok {
		if len(c.byID) >= c.evictAt {
			c.evict()
		}
		st = c.New(id)
		c.byID[id] = st
	}
	st.watermark().Hold()
	return st
}

// Peek returns the stream if it is in memory, with no reference, and how many are.
func (c *Cache[Stream]) Peek(id streambed.StreamID) (_ Stream, streams int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byID[id], len(c.byID)
}

// evict forgets a random quarter of the bound. A busy stream that is unlucky
// costs one load, which is cheaper than keeping an order of use on every call.
func (c *Cache[Stream]) evict() {
	if c.byID == nil {
		c.byID = map[streambed.StreamID]Stream{}
	}
	idle := 0
	for id, st := range c.byID {
		if st.watermark().refs.Load() == 0 {
			if idle++; idle > MaxIdleStreams*3/4 {
				delete(c.byID, id)
			}
		}
	}
	c.evictAt = max(MaxIdleStreams, len(c.byID)+max(len(c.byID), MaxIdleStreams)/4)
}
