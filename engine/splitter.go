package engine

import (
	"bytes"
	"maps"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// maxBusy bounds the busy streams of one period: each has written at least this fraction of it.
const maxBusy = 12

// A tableSplitter gives the segments of each busy stream tables of their own.
//
// A table with both a stream's head and its newest segments spans all its older ones,
// and compacting that table rewrites them. One with new segments alone overlaps nothing,
// so Pebble moves it down the levels unread. To split at every stream would make tiny tables.
type tableSplitter struct {
	// periodBytes is a memtable's size. Periods are not in step with flushes, so a stream stays busy through the next.
	periodBytes int64
	// written is the committer's alone.
	written int64

	mu sync.Mutex
	// busy has the last period in which each stream was.
	busy map[streambed.StreamID]int64
}

// periodWrites is what one stream has written in a period.
type periodWrites struct{ period, bytes int64 }

// count is called by the committer for each write.
func (c *tableSplitter) count(st *stream, size int64) {
	period := c.written / c.periodBytes
	if st.writes.period != period {
		st.writes = periodWrites{period: period}
	}
	st.writes.bytes += size
	c.written += size
	if st.writes.bytes < c.periodBytes/maxBusy {
		return
	}
	st.writes.bytes = 0
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy[st.id] = period
	maps.DeleteFunc(c.busy, func(_ streambed.StreamID, last int64) bool { return last < period-1 })
}

// next is a [pebble.SpanPolicyFunc]: it returns the key, if any, before which a table that begins at start must end.
func (c *tableSplitter) next(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.busy {
		span := index.Segments(id)
		for _, boundary := range [...][]byte{span.Lo, span.Hi} {
			if bytes.Compare(boundary, start) > 0 && (end == nil || bytes.Compare(boundary, end) < 0) {
				end = boundary
			}
		}
	}
	return pebble.SpanPolicy{}, end, nil
}
