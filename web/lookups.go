package web

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/internal/flow"
)

// lookupLife is how long a lookup can answer requests that came after it began.
const lookupLife = time.Second

// A lookup is one call of [Provider.Find], which asks Temporal. Requests for the same name share it.
type lookup struct {
	began time.Time
	// newest is the store's newest stream with the name's id as of before began, if the request that began it had looked.
	newest streambed.StreamID

	// The rest is set when done is closed. If the lookup's own request left first, it is not answered.
	done     chan struct{}
	answered bool
	info     streambed.Info
	err      error
}

// lookups holds each name's last lookup, while it runs and for a short time after. A name has one running at most.
type lookups struct {
	mu     sync.Mutex
	byName map[streambed.Name]*lookup
}

// join returns the name's last lookup. If there is none but the rejected one it returns a new one, which the caller must run.
func (all *lookups) join(name streambed.Name, rejected *lookup, newest streambed.StreamID) (_ *lookup, isNew bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if l := all.byName[name]; l != nil && l != rejected {
		return l, false
	}
	if all.byName == nil {
		all.byName = map[streambed.Name]*lookup{}
	}
	l := &lookup{began: time.Now(), newest: newest, done: make(chan struct{})}
	all.byName[name] = l
	return l, true
}

func (all *lookups) finish(name streambed.Name, l *lookup) {
	close(l.done)
	time.AfterFunc(2*lookupLife, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if all.byName[name] == l {
			delete(all.byName, name)
		}
	})
}

// findShared finds an owned stream through the provider, with another request's lookup if that is right for this read.
func (c *call) findShared(ctx context.Context, q readQuery) (streambed.Info, error) {
	asked := time.Now()
	for rejected := (*lookup)(nil); ; {
		l, isNew := c.lookups.join(c.name, rejected, c.newest)
		if isNew {
			return c.runLookup(ctx, l)
		}
		select {
		case <-l.done:
		case <-ctx.Done():
			return streambed.Info{}, ctx.Err()
		}
		if c.fits(ctx, l, q, asked) {
			return l.info, l.err
		}
		rejected = l
	}
}

func (c *call) runLookup(ctx context.Context, l *lookup) (streambed.Info, error) {
	defer c.lookups.finish(c.name, l)
	l.info, l.err = c.options.Provider.Find(ctx, c.name)
	l.answered = ctx.Err() == nil
	return l.info, l.err
}

// fits reports whether a finished lookup answers a read, which needed an answer at the time asked.
// If the store cannot say, it does not: a new lookup then meets the same error.
func (c *call) fits(ctx context.Context, l *lookup, q readQuery, asked time.Time) bool {
	recent := asked.Sub(l.began) < lookupLife
	switch {
	case !l.answered:
		return false
	case l.began.After(asked), l.err == nil && l.began.After(c.arrived):
		// It has seen all that the client had done before its request.
		return true
	case l.err == nil && recent && l.info.ID == q.start.Cursor.Stream:
		// The reader is already in this stream. A task that Temporal has accepted since is either in it, or staged.
		info, err := c.store.Describe(ctx, l.info.ID)
		return err == nil && len(info.Stages) == 0
	case errors.Is(l.err, streambed.ErrNotFound) && q.waits:
		// An owner that has started since has no records until the store has a new stream for it.
		info, _, err := catalog.Find(ctx, c.store, c.name)
		c.newest = info.ID
		return recent && c.newest == l.newest && flow.Ignore(err, streambed.ErrNotFound) == nil
	}
	return false
}
