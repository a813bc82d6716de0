package pebblehooks

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// maxFailures in a row say that flushing, or compacting, will not recover.
	maxFailures = 6
	// The pause after an error on a table doubles from a millisecond this many times.
	maxPauseDoublings = 8
	// At stallSublevels in level 0, writes wait for compactions, and look again every stallPoll.
	stallSublevels = 32
	stallPoll      = 5 * time.Millisecond
)

// retries watches Pebble repeat a failed flush or compaction, which it does at once and without end.
type retries struct {
	// These count failures since the last success.
	errors, flushes, compactions atomic.Int32
	// headroom is how many more flushes, of a sublevel each, cannot bring on a stall.
	headroom atomic.Int32
	// persistent is why compactions keep failing, if they do.
	persistent atomic.Pointer[error]
}

// pause returns err after a while, or as soon as ctx ends. It is called from the
// filesystem, since the event listener runs with the database's lock held.
func (r *retries) pause(ctx context.Context, err error) error {
	select {
	case <-time.After(time.Millisecond << min(uint32(r.errors.Add(1)-1), maxPauseDoublings)):
	case <-ctx.Done():
	}
	return err
}

func (r *retries) flushEnded(info pebble.FlushInfo) {
	if len(info.Output) > 0 {
		r.flushes.Store(0)
		r.headroom.Add(-1)
	}
}

func (r *retries) compactionEnded(info pebble.CompactionInfo) {
	switch err := info.Err; {
	case err == nil:
		r.errors.Store(0)
		r.compactions.Store(0)
		r.persistent.Store(nil)
	case isDiskFull(err), errors.Is(err, pebble.ErrCancelledCompaction):
	case r.compactions.Add(1) >= maxFailures || pebble.IsCorruptionError(err):
		r.persistent.Store(&err)
	}
}

// Stall waits while compactions are too far behind. Pebble's own stall cannot be
// ended, so one that never did would keep the store from closing.
func (g *Guard) Stall(db *pebble.DB) error {
	r := &g.retries
	for r.headroom.Load() <= 0 {
		if room := stallSublevels - db.Metrics().Levels[0].Sublevels; room > 0 {
			r.headroom.Store(room)
			break
		}
		if cause := r.persistent.Load(); cause != nil {
			return fmt.Errorf("compactions keep failing: %w", *cause)
		}
		select {
		case <-time.After(stallPoll):
		case <-g.Serving.Done():
			// At Close, the few writes under way go ahead.
			return context.Cause(g.Healthy)
		}
	}
	return nil
}
