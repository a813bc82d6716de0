package channel

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// A feed follows one channel's log for all its listeners in this process.
type feed struct {
	stop context.CancelFunc
	done chan struct{}

	mu   sync.Mutex
	taps map[*tap]bool
	now  reading
}

// A feedKey has the owner's run, which is in its notifications and may choose its source.
type feedKey struct {
	log streambed.StreamID
	run string
}

// A reading is where a feed stands.
type reading struct {
	// latest is shared, and nil if there is none yet. Count is how many notifications the log has ever taken.
	latest *Notification
	count  int64
	// err says that the feed has ended: with [streambed.ErrStreamClosed], after the last notification of a closed log.
	err error
}

// A tap is one listener's hold on a feed.
type tap struct {
	hub   *Hub
	key   feedKey
	feed  *feed
	moved chan struct{}
}

// tap makes moved, which has room for one, ready whenever the reading changes.
func (h *Hub) tap(a Address, log streambed.StreamID, moved chan struct{}) *tap {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := &tap{hub: h, key: feedKey{log, a.Owner.Run}, moved: moved}
	if t.feed = h.feeds[t.key]; t.feed == nil || t.read().err != nil {
		ctx, stop := context.WithCancel(context.Background())
		f := &feed{stop: stop, done: make(chan struct{}), taps: map[*tap]bool{}}
		t.feed, h.feeds[t.key] = f, f
		go func() {
			defer close(f.done)
			err := h.follow(ctx, &a, log, f)
			f.update(func(now *reading) { now.err = err })
		}()
	}
	t.feed.mu.Lock()
	defer t.feed.mu.Unlock()
	t.feed.taps[t] = true
	return t
}

func (t *tap) close() {
	h, f := t.hub, t.feed
	h.mu.Lock()
	f.mu.Lock()
	delete(f.taps, t)
	last := len(f.taps) == 0
	if last && h.feeds[t.key] == f {
		delete(h.feeds, t.key)
	}
	f.mu.Unlock()
	if h.mu.Unlock(); last {
		f.stop()
		<-f.done
	}
}

func (t *tap) read() reading {
	t.feed.mu.Lock()
	defer t.feed.mu.Unlock()
	return t.feed.now
}

// await waits until the latest notification's counter is above the one given.
func (t *tap) await(ctx context.Context, counter int64) error {
	for {
		if now := t.read(); now.latest != nil && now.latest.Counter > counter {
			return nil
		} else if now.err != nil {
			return now.err
		}
		select {
		case <-t.moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (f *feed) update(change func(*reading)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.now)
	for t := range f.taps {
		flow.Nudge(t.moved)
	}
}

// follow always returns an error.
func (h *Hub) follow(ctx context.Context, a *Address, id streambed.StreamID, f *feed) error {
	// First, so that no listener is told of a stream what is already stale.
	if err := h.refresh(ctx, a, &id); err != nil {
		return err
	}
	group, both := errgroup.WithContext(ctx)
	if _, _, ok := a.source(); ok {
		group.Go(func() error { return h.relay(both, a, id) })
	}
	group.Go(func() error {
		for page, err := range h.store.Follow(both, streambed.ReadRequest{Stream: id, Start: streambed.Last(1).SkipTruncated()}) {
			if err != nil {
				return err
			}
			latest, err := a.last(&page)
			if err == nil && page.Closed != "" {
				// The log can close before it has the stream's last word.
				if err = h.refresh(both, a, &id); err == nil {
					latest, err = h.latest(both, a, id)
				}
			}
			if err != nil {
				return err
			} else if latest != nil {
				f.update(func(now *reading) { now.latest, now.count = latest, page.End })
			}
		}
		return fmt.Errorf("%w: %s", streambed.ErrStreamClosed, a.Log())
	})
	return group.Wait()
}
