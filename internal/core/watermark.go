package core

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/flow"
)

// A Watermark is one stream as its readers may see it: the head that is known to be
// durable, and a tail of recent records for followers. Its zero value is no stream.
//
// Moving it and waking a follower allocate nothing, since a chat does both for every token.
type Watermark struct {
	// refs counts the calls and unfinished writes that keep the stream in its [Cache].
	refs      atomic.Int32
	followers atomic.Int32

	mu sync.Mutex
	// version counts the changes. It is written with mu held.
	version atomic.Int64
	// waiting are the followers that have taken all that this version has.
	waiting   []*follower
	exists    bool
	tailBytes int
	visible   index.Snapshot
}

type follower struct {
	// wake has room for one value. It is nudged at a change, and when the follower's context ends.
	wake chan struct{}
	// index is its place among the waiting.
	index int
}

var snapshots = sync.Pool{New: func() any { return new(index.Snapshot) }}

// Snapshot returns a copy of what readers may see, or nil if there is no stream. It may be given to [Recycle].
func (w *Watermark) Snapshot() *index.Snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.exists {
		return nil
	}
	snapshot := snapshots.Get().(*index.Snapshot)
	*snapshot = w.visible
	return snapshot
}

// Recycle takes back a snapshot that nothing refers to.
func Recycle(snapshot *index.Snapshot) {
	snapshot.Tail = nil
	snapshots.Put(snapshot)
}

// Show moves the watermark to a head that is durable, or to nil for a stream that
// is gone, and wakes the followers. The records are all those added since, or none.
func (w *Watermark) Show(tails *Tails, head *index.Head, records []streambed.Record) {
	w.mu.Lock()
	w.exists = head != nil
	if !w.exists {
		w.extendTail(tails, nil)
	} else {
		if w.visible.Latest() != head.Latest() {
			w.extendTail(tails, records)
		}
		w.visible.Head = *head
	}
	w.version.Add(1)
	// They are woken without the lock, which each is about to want.
	woken := append(make([]*follower, 0, 4), w.waiting...)
	clear(w.waiting)
	w.waiting = w.waiting[:0]
	w.mu.Unlock()
	for _, f := range woken {
		flow.Nudge(f.wake)
	}
}

// Followed reports whether the stream keeps a tail.
func (w *Watermark) Followed() bool { return w.followers.Load() > 0 }

// An Observe runs a [ReadFunc] on the stream's snapshot. It fails once ctx has ended.
type Observe func(ctx context.Context) error

// Watch is the loop of [Backend.Watch], in a store that is open until serving ends with its error.
func (w *Watermark) Watch(ctx, serving context.Context, tails *Tails, observe Observe, next func() (goOn, again bool)) error {
	w.followers.Add(1)
	defer w.unfollow(tails)
	f := &follower{wake: make(chan struct{}, 1)}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(serving, cancel)()
	defer context.AfterFunc(ctx, func() { flow.Nudge(f.wake) })()
	for {
		seen := w.version.Load()
		if err := observe(ctx); err != nil {
			return cmp.Or(context.Cause(serving), err)
		}
		if goOn, again := next(); !goOn {
			return nil
		} else if !again {
			w.await(f, seen)
		}
	}
}

// await returns once the version is past seen, or the follower's context has ended.
func (w *Watermark) await(f *follower, seen int64) {
	w.mu.Lock()
	if w.version.Load() != seen {
		w.mu.Unlock()
		return
	}
	f.index, w.waiting = len(w.waiting), append(w.waiting, f)
	w.mu.Unlock()
	<-f.wake
	if w.version.Load() != seen {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.version.Load() == seen {
		last := len(w.waiting) - 1
		w.waiting[last].index = f.index
		w.waiting[f.index], w.waiting[last] = w.waiting[last], nil
		w.waiting = w.waiting[:last]
	}
}

func (w *Watermark) unfollow(tails *Tails) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.followers.Add(-1) == 0 {
		w.extendTail(tails, nil)
		w.waiting = nil
	}
}
