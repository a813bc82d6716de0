package core

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/streambed/streambed"
)

const (
	// A stream whose tidying fails is left for retryTidyAfter, then twice as long each time, up to maxRetryTidyAfter.
	retryTidyAfter    = 10 * time.Second
	maxRetryTidyAfter = time.Hour
	maxSetbacks       = 16 << 10
)

// setbacks remembers where background work has failed, so that a damaged stream
// is not read again and logged every second. The zero id is work on no one stream.
type setbacks struct {
	mu   sync.Mutex
	byID map[streambed.StreamID]setback
}

type setback struct {
	until time.Time
	pause time.Duration
}

func (b *setbacks) until(id streambed.StreamID) time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.byID[id].until
}

// report records the outcome of background work and says whether it failed. It logs once for each pause.
func (t *Tidier) report(ctx context.Context, id streambed.StreamID, err error) (failed bool) {
	if ctx.Err() != nil || errors.Is(err, streambed.ErrStoreClosed) || errors.Is(err, streambed.ErrStoreFailed) {
		return err != nil
	}
	b := &t.setbacks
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
		if b.byID == nil || len(b.byID) >= maxSetbacks {
			b.byID = map[streambed.StreamID]setback{}
		}
		pause := min(max(2*last.pause, retryTidyAfter), maxRetryTidyAfter)
		b.byID[id] = setback{now.Add(pause), pause}
		t.Log.Error("streambed: merging or reclaiming failed", "error", err, "retry", pause)
	}
	return true
}
