package engine

import (
	"slices"

	"github.com/streambed/streambed"
)

const (
	// maxTailBytes bounds one stream's tail.
	maxTailBytes = 2 << 20
	// recordBytes is about the memory of a record besides its body.
	recordBytes = 160
)

func tailSize(records []streambed.Record) (size int) {
	for i := range records {
		size += recordBytes + len(records[i].Body) + len(records[i].Metadata)
	}
	return size
}

// copyForTail copies records away from the writer's buffers, or returns nil if they are too many to keep.
func copyForTail(records []streambed.Record) []streambed.Record {
	if tailSize(records) > maxTailBytes {
		return nil
	}
	size := 0
	for i := range records {
		size += len(records[i].Body)
	}
	records = slices.Clone(records)
	bodies := make([]byte, 0, size)
	for i := range records {
		if records[i].Kind.IsNotice() {
			continue
		}
		start := len(bodies)
		bodies = append(bodies, records[i].Body...)
		records[i].Body = slices.Clip(bodies[start:])
	}
	return records
}

// extendTail is called with st.mu held when the stream has grown by records, or
// by some that were not kept. Readers hold slices of the tail, so it is only appended to.
func (s *Store) extendTail(st *stream, records []streambed.Record) {
	tail, size := st.visible.Tail, st.tailBytes
	added := tailSize(records)
	switch {
	case len(records) == 0 || st.followers.Load() == 0:
		tail, size, records, added = nil, 0, nil, 0
	case s.tailBytes.Load()+int64(added) > s.budget.tails:
		// Short of memory, keep only what a follower that is keeping up wants next.
		tail, size = nil, 0
		if s.tailBytes.Load()+int64(added-st.tailBytes) > s.budget.tails {
			records, added = nil, 0
		}
	case size+added > maxTailBytes:
		// Halving makes the copy rare.
		for len(tail) > 0 && size+added > maxTailBytes/2 {
			tail, size = tail[1:], size-tailSize(tail[:1])
		}
		tail = slices.Clone(tail)
	}
	if len(tail) == 0 {
		tail = records
	} else {
		tail = append(tail, records...)
	}
	st.visible.Tail = tail
	s.tailBytes.Add(int64(size + added - st.tailBytes))
	st.tailBytes = size + added
}

// follow makes the stream keep a tail until the returned function is called.
func (s *Store) follow(st *stream) (stop func()) {
	st.followers.Add(1)
	return func() {
		st.mu.Lock()
		defer st.mu.Unlock()
		if st.followers.Add(-1) == 0 {
			s.extendTail(st, nil)
			// It holds the tail too. A follower that has just come may be waiting on it.
			if old := st.shared.Swap(nil); old != nil {
				close(old.moved)
			}
		}
	}
}
