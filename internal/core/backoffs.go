package core

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/streambed/streambed"
)

const (
	// A stream whose compaction fails is left for firstBackoff, then twice as long each time, up to longestBackoff.
	firstBackoff   = 10 * time.Second
	longestBackoff = time.Hour
	maxBackoffs    = 16 << 10
)

// backoffs remembers where background work has failed, so that a damaged stream
// is not read again and logged every second. The zero id is work on no one stream.
type backoffs struct {
	mu   sync.Mutex
	byID map[streambed.StreamID]backoff
}

type backoff struct {
	until time.Time
	pause time.Duration
}

func (b *backoffs) until(id streambed.StreamID) time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.byID[id].until
}

// report records the outcome of background work and says whether it failed. It logs once for each pause.
func (c *Compactor) report(ctx context.Context, id streambed.StreamID, err error) (failed bool) {
	if ctx.Err() != nil || errors.Is(err, streambed.ErrStoreClosed) || errors.Is(err, streambed.ErrStoreFailed) {
		return err != nil
	}
	b := &c.backoffs
	b.mu.Lock()
	defer b.mu.Unlock()
	last := b.byID[id]
	switch now := time.Now(); {
	case err == nil || errors.Is(err, streambed.ErrNotFound):
		if now.After(last.until) {
			delete(b.byID, id)
		}
		return false
	case now.After(last.until):
		if b.byID == nil || len(b.byID) >= maxBackoffs {
			b.byID = map[streambed.StreamID]backoff{}
		}
		pause := min(max(2*last.pause, firstBackoff), longestBackoff)
		b.byID[id] = backoff{now.Add(pause), pause}
		c.Log.Error("streambed: merging or reclaiming failed", "error", err, "retry", pause)
	}
	return true
}
