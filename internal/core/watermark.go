package core

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// A Watermark is one stream as its readers may see it: the head that is known to be
// durable, and a tail of recent records for followers. Its zero value is no stream.
type Watermark struct {
	// refs counts the calls and unfinished writes that keep the stream in its [Cache].
	refs      atomic.Int32
	followers atomic.Int32

	mu        sync.Mutex
	exists    bool
	visible   index.Snapshot
	tailBytes int
	// shared is a copy of visible, made when a reader first asks for it.
	shared atomic.Pointer[Version]
}

// A Version is a stream as it stood. All its readers share it, with no lock.
type Version struct {
	index.Snapshot
	// Moved is closed when there is a newer one.
	Moved chan struct{}
}

// Version returns what readers may see, or nil if there is no stream.
func (w *Watermark) Version() *Version {
	if v := w.shared.Load(); v != nil {
		return v
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.exists && w.shared.Load() == nil {
		w.shared.Store(&Version{w.visible, make(chan struct{})})
	}
	return w.shared.Load()
}

// unlock ends a change, and wakes the followers.
func (w *Watermark) unlock() {
	old := w.shared.Swap(nil)
	w.mu.Unlock()
	if old != nil {
		close(old.Moved)
	}
}

// Show moves the watermark to a head that is durable, or to nil for a stream that
// is gone, and wakes the followers. The records are all those added since, or none.
func (w *Watermark) Show(tails *Tails, head *index.Head, records []streambed.Record) {
	w.mu.Lock()
	defer w.unlock()
	w.exists = head != nil
	if !w.exists {
		w.extendTail(tails, nil)
	} else {
		if w.visible.Latest() != head.Latest() {
			w.extendTail(tails, records)
		}
		w.visible.Head = *head
	}
}

// Followed reports whether the stream keeps a tail.
func (w *Watermark) Followed() bool { return w.followers.Load() > 0 }

// An Observe runs a [ReadFunc] on the stream, and returns the Moved of the version that it saw. It fails once ctx has ended.
type Observe func(ctx context.Context) (moved <-chan struct{}, err error)

// Watch is the loop of [Backend.Watch], in a store that is open until serving ends with its error.
func (w *Watermark) Watch(ctx, serving context.Context, tails *Tails, observe Observe, next func() (goOn, again bool)) error {
	w.followers.Add(1)
	defer w.unfollow(tails)
	// A crowd of followers would queue for the locks of channels that they all wait on.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(serving, cancel)()
	for {
		moved, err := observe(ctx)
		if err != nil {
			return cmp.Or(context.Cause(serving), err)
		}
		if goOn, again := next(); !goOn {
			return nil
		} else if !again {
			select {
			case <-moved:
			case <-ctx.Done():
			}
		}
	}
}

func (w *Watermark) unfollow(tails *Tails) {
	w.mu.Lock()
	if w.followers.Add(-1) > 0 {
		w.mu.Unlock()
		return
	}
	// The shared version holds the tail too. A follower that has just come may be waiting on it.
	w.extendTail(tails, nil)
	w.unlock()
}
