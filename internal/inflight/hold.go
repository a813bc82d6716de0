package inflight

import (
	"sync"
	"sync/atomic"
	"time"
)

// MaxTransfer is how long a client may take over one request or response while others wait for its room.
const MaxTransfer = 10 * time.Second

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
// once the client has gone for stall with no [Hold.Moved], or has taken [MaxTransfer] in all.
// Drop must make the holder give up, and must not use the Hold.
func (h *Hold) Watch(stall time.Duration, drop func()) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	began := time.Now()
	var watch *time.Timer
	watch = time.AfterFunc(stall, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		slow := !h.moved.Swap(false) || time.Since(began) >= MaxTransfer
		switch {
		case h.watch != watch:
		case slow && h.pool.waiting.Load() > 0:
			drop()
		default:
			watch.Reset(min(stall, time.Second))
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
