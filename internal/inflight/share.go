package inflight

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// FreeBytes is the most that needs no hold. A connection or a call costs as much anyway, and their number is bounded.
	FreeBytes = 16 << 10
	// smallBytes is the most that can use a share's small pool.
	smallBytes = 256 << 10
	// maxWait keeps queues short: a client that has stalled does not ask again.
	maxWait = 20 * time.Second
)

// ErrBusy says that a request waited for room in vain.
var ErrBusy = errors.New("the server has no memory free for the request")

// A Share is the part of a [Budget] for one step of a request. Small requests
// have a pool of their own, so they never queue behind large ones.
type Share struct{ small, large pool }

// A pool serves its waiters in order.
type pool struct {
	room    *semaphore.Weighted
	bytes   int64
	waiting atomic.Int32
}

func newShare(small, large int64) *Share {
	return &Share{pool{room: semaphore.NewWeighted(small), bytes: small}, pool{room: semaphore.NewWeighted(large), bytes: large}}
}

func (s *Share) poolFor(bytes int) *pool {
	if bytes <= smallBytes && s.small.bytes > 0 {
		return &s.small
	}
	return &s.large
}

// TryHold takes room if there is some now. A request that is larger than its pool takes all of it, and so runs alone.
func (s *Share) TryHold(bytes int) (_ *Hold, ok bool) {
	if bytes <= FreeBytes {
		return nil, true
	}
	for _, p := range [...]*pool{s.poolFor(bytes), &s.large} {
		if n := min(int64(bytes), p.bytes); p.room.TryAcquire(n) {
			return &Hold{pool: p, bytes: n}, true
		}
	}
	return nil, false
}

// Hold waits for room. The error is [ErrBusy] after 20 seconds, or the context's.
func (s *Share) Hold(ctx context.Context, bytes int) (*Hold, error) {
	if h, ok := s.TryHold(bytes); ok {
		return h, nil
	}
	waiting, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	h, err := s.Await(waiting, bytes)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), ErrBusy)
	}
	return h, nil
}

// Await waits for room until the context ends.
func (s *Share) Await(ctx context.Context, bytes int) (*Hold, error) {
	if h, ok := s.TryHold(bytes); ok {
		return h, nil
	}
	p := s.poolFor(bytes)
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	n := min(int64(bytes), p.bytes)
	if err := p.room.Acquire(ctx, n); err != nil {
		return nil, err
	}
	return &Hold{pool: p, bytes: n}, nil
}
