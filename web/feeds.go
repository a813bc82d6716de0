package web

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/streambed/streambed"
)

// feeds are a handler's running feeds.
type feeds struct {
	mu      sync.Mutex
	byKey   map[feedKey]*feed
	running sync.WaitGroup
}

type feedKey struct {
	stream streambed.StreamID
	topics string
	form   form
}

func (v *view) feedKey() feedKey {
	// The topics have been read with, so they hold no line break.
	return feedKey{v.stream, strings.Join(v.topics, "\n"), v.form}
}

// keepFeed is for a long poll that did not have to wait. The next one may, and a new feed's watch would ask Temporal again.
func (r *reader) keepFeed() {
	all, key := &r.feeds, r.view.feedKey()
	all.mu.Lock()
	defer all.mu.Unlock()
	if f := all.byKey[key]; f != nil {
		f.unused.Reset(r.linger)
	}
}

// join adds the reader to the feed of its view, starting one at its place if need be.
func (r *reader) join() (leave func()) {
	all, key := &r.feeds, r.view.feedKey()
	all.mu.Lock()
	defer all.mu.Unlock()
	f := all.byKey[key]
	if f == nil || f.state.Load().ended != nil {
		f = r.startFeed(key)
	}
	r.feed, r.wake = f, make(chan struct{}, 1)
	seat := f.add(r)
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if f.remove(seat) == 0 && all.byKey[key] == f {
			f.unused.Reset(r.linger)
		}
	}
}

// startFeed is called with the feeds' lock held.
func (r *reader) startFeed(key feedKey) *feed {
	h, all := r.Handler, &r.feeds
	f, state := &feed{view: r.view}, &feedState{at: r.at.Cursor, ended: context.Cause(h.serving)}
	if f.state.Store(state); state.ended != nil {
		return f
	}
	ctx, stop := context.WithCancelCause(h.serving)
	forget := func() {
		if stop(nil); all.byKey[key] == f {
			delete(all.byKey, key)
		}
	}
	f.unused = time.AfterFunc(h.linger, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if f.size() == 0 {
			forget()
		}
	})
	if all.byKey == nil {
		all.byKey = map[feedKey]*feed{}
	}
	all.byKey[key] = f
	all.running.Go(func() {
		if provider := h.options.Provider; provider != nil && f.view.name.Owner != streambed.OwnerNone {
			watch, unwatch := provider.Watch(f.view.stream)
			defer unwatch()
			defer context.AfterFunc(watch, func() { stop(context.Cause(watch)) })()
		}
		if f.view.idle > 0 {
			all.running.Go(func() { f.keepAlive(ctx, h.store) })
		}
		f.run(ctx, h.store)
		all.mu.Lock()
		defer all.mu.Unlock()
		f.unused.Stop()
		forget()
	})
	return f
}

// wait is called once the handler has stopped serving.
func (all *feeds) wait() {
	// A feed that was being started is counted by the time that this has the lock.
	all.mu.Lock()
	clear(all.byKey)
	all.mu.Unlock()
	all.running.Wait()
}
