package core

import (
	"slices"
	"sync/atomic"

	"github.com/streambed/streambed"
)

const (
	// MaxTailBytes bounds one stream's tail.
	MaxTailBytes = 2 << 20
	// RecordBytes is about the memory of a record besides its body.
	RecordBytes = 160
)

// Tails bounds the tails of all the streams of a store together.
type Tails struct {
	Budget int64
	Bytes  atomic.Int64
}

func tailSize(records []streambed.Record) (size int) {
	for i := range records {
		size += RecordBytes + len(records[i].Body) + len(records[i].Metadata)
	}
	return size
}

// CopyForTail copies records away from the writer's buffers, or returns nil if they are too many to keep.
func CopyForTail(records []streambed.Record) []streambed.Record {
	if tailSize(records) > MaxTailBytes {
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

// extendTail is called with w.mu held when the stream has grown by records, or
// by some that were not kept. Readers hold slices of the tail, so it is only appended to.
func (w *Watermark) extendTail(tails *Tails, records []streambed.Record) {
	tail, size := w.visible.Tail, w.tailBytes
	added := tailSize(records)
	switch {
	case len(records) == 0 || w.followers.Load() == 0:
		tail, size, records, added = nil, 0, nil, 0
	case len(w.waiting) == int(w.followers.Load()) || tails.Bytes.Load()+int64(added) > tails.Budget:
		// With every follower keeping up, or short of memory, keep only what those that do keep up want next.
		tail, size = nil, 0
		if tails.Bytes.Load()+int64(added-w.tailBytes) > tails.Budget {
			records, added = nil, 0
		}
	case size+added > MaxTailBytes:
		// Halving makes the copy rare.
		for len(tail) > 0 && size+added > MaxTailBytes/2 {
			tail, size = tail[1:], size-tailSize(tail[:1])
		}
		tail = slices.Clone(tail)
	}
	if len(tail) == 0 {
		tail = records
	} else {
		tail = append(tail, records...)
	}
	w.visible.Tail = tail
	tails.Bytes.Add(int64(size + added - w.tailBytes))
	w.tailBytes = size + added
}
