package inflight

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Hold is room in a [Share]. It is safe for concurrent use. The nil Hold is that of a request too small to count.
type Hold struct {
	pool  *pool
	moved atomic.Bool

	mu    sync.Mutex
	bytes int64
	// watch is set while the holder waits for its client.
	watch *time.Timer
}

// Release gives the room back, and ends any watch. Releasing again does nothing.
func (h *Hold) Release() {
	h.Unwatch()
	h.Shrink(0)
}

// Shrink gives back the room beyond so many bytes.
func (h *Hold) Shrink(bytes int) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if spare := h.bytes - int64(bytes); spare > 0 {
		h.bytes -= spare
		h.pool.room.Release(spare)
	}
}

// Watch is for a holder that waits for its client. If other requests wait for room, it calls drop
// once the client has gone for stall with no [Hold.Moved]. One that keeps moving is left to
// finish, or two slow clients could take the room from each other for ever.
// Drop must make the holder give up, and must not use the Hold.
func (h *Hold) Watch(stall time.Duration, drop func()) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	var watch *time.Timer
	watch = time.AfterFunc(stall, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		switch moved := h.moved.Swap(false); {
		case h.watch != watch:
		case !moved && h.pool.waiting.Load() > 0:
			drop()
		default:
			watch.Reset(stall)
		}
	})
	h.watch = watch
}

// Moved says that the client has sent or taken another piece.
func (h *Hold) Moved() {
	if h != nil {
		h.moved.Store(true)
	}
}

// Unwatch ends a watch. Its drop is not called after this returns.
func (h *Hold) Unwatch() {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watch != nil {
		h.watch.Stop()
		h.watch = nil
	}
}
