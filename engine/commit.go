package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/flow"
)

// maxGroupBytes is the size past which writers wait for the next group. One write may go over it.
const maxGroupBytes = 8 << 20

// keepBuffer lets Pebble pool the buffer of a full group. By default one over 1 MiB is grown afresh each time.
var keepBuffer = pebble.WithMaxRetainedSizeBytes(2 * maxGroupBytes)

// A group is the writes that share one sync.
type group struct {
	batch       *pebble.Batch
	updates     []update
	rescheduled bool
	// done is closed once the writes are durable and visible, or the store has failed, which sets err.
	done chan struct{}
	err  error
	once sync.Once
	// waiters counts the calls that wait for done, or have been woken and are yet to run.
	waiters atomic.Int32
}

func (g *group) finish(err error) {
	g.once.Do(func() {
		g.err = err
		close(g.done)
	})
}

// An update is what readers of one stream are shown when a write is durable.
type update struct {
	stream *stream
	head   index.Head
	// records are the write's own, if anyone was following.
	records []streambed.Record
	deleted bool
	// bytes is what the write added to the batch.
	bytes int
}

// The committer syncs one group while the next fills, with no timer: a lone
// writer waits for one sync, and concurrent writers share it.
type committer struct {
	store *Store
	// wake is closed to stop the loop, which then closes stopped.
	wake, stopped chan struct{}
	// resumed is nudged when a group has no more waiters.
	resumed chan struct{}

	// syncing is the newest group that Pebble has been given.
	syncing atomic.Pointer[group]
	// full is the open group, if that has no more room.
	full atomic.Pointer[group]

	mu   sync.Mutex
	open *group
	// spare is the last group's slice, for the next.
	spare []update
}

func (c *committer) start(s *Store) {
	c.store, c.wake, c.stopped = s, make(chan struct{}, 1), make(chan struct{})
	c.resumed = make(chan struct{}, 1)
	// The loop may be stuck in a call to the disk that has failed.
	context.AfterFunc(s.healthy, c.abandon)
	go c.loop()
}

// stop is called once no write can begin.
func (c *committer) stop() {
	close(c.wake)
	<-c.stopped
}

// abandon fails the groups that are not yet durable.
func (c *committer) abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, g := range []*group{c.open, c.syncing.Load()} {
		if g != nil {
			g.finish(context.Cause(c.store.healthy))
		}
	}
}

// admit waits while the open group is full, which bounds memory when the disk is slow.
func (c *committer) admit(ctx context.Context) error {
	for g := c.full.Load(); g != nil; g = c.full.Load() {
		if err := c.wait(ctx, g); err != nil {
			return err
		}
	}
	return nil
}

// add joins an operation's writes to the open group, with the head that they leave, or nil if the stream is
// gone, and the records for its followers. The caller holds the stream's lock, which keeps writes in order.
func (c *committer) add(tx *index.Tx, st *stream, head *index.Head, records []streambed.Record) *group {
	st.Hold()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == nil {
		c.open = &group{batch: c.store.db.NewBatch(keepBuffer), updates: c.spare, done: make(chan struct{})}
		c.spare = nil
		if err := context.Cause(c.store.healthy); err != nil {
			c.open.finish(err)
		}
		c.wake <- struct{}{}
	}
	g := c.open
	before := g.batch.Len()
	for _, w := range tx.Writes {
		// These fail only on an indexed batch.
		switch {
		case w.Value != nil:
			_ = g.batch.Set(w.Key, w.Value, nil)
		case w.End != nil:
			_ = g.batch.DeleteRange(w.Key, w.End, nil)
		default:
			_ = g.batch.Delete(w.Key, nil)
		}
	}
	if g.batch.Len() >= maxGroupBytes {
		c.full.Store(g)
	}
	// Filled in place, since a head is large.
	g.updates = slices.Grow(g.updates, 1)[:len(g.updates)+1]
	u := &g.updates[len(g.updates)-1]
	u.stream, u.records, u.deleted, u.bytes = st, records, head == nil, g.batch.Len()-before
	if head != nil {
		u.head = *head
	}
	g.rescheduled = g.rescheduled || tx.Rescheduled
	return g
}

// wait returns once g, if any, is durable. After an error its outcome is unknown.
func (c *committer) wait(ctx context.Context, g *group) error {
	if g == nil {
		return nil
	}
	select {
	case <-g.done:
		return g.err
	default:
	}
	g.waiters.Add(1)
	defer func() {
		if g.waiters.Add(-1) == 0 {
			flow.Nudge(c.resumed)
		}
	}()
	if ctx.Done() == nil {
		<-g.done
		return g.err
	}
	select {
	case <-g.done:
		return g.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *committer) loop() {
	defer close(c.stopped)
	var spare []update
	for range c.wake {
		c.gather()
		c.mu.Lock()
		g := c.open
		c.open, c.spare = nil, spare
		c.syncing.Store(g)
		c.full.Store(nil)
		c.mu.Unlock()
		spare = nil
		if err := c.store.guard.Run(func() error { return c.sync(g.batch) }); err != nil {
			c.store.fail(err)
			g.finish(context.Cause(c.store.healthy))
			continue
		}
		for i := range g.updates {
			u := &g.updates[i]
			c.store.splitter.count(u.stream, int64(u.bytes))
			c.store.publish(u)
		}
		clear(g.updates)
		spare, g.updates, g.batch = g.updates[:0], nil, nil
		g.finish(nil)
		if g.rescheduled {
			c.store.compactor.Wake()
		}
	}
}

// gather lets the last group's writers run, so that those with more to write join the next.
// Otherwise they would form two groups that take turns, and each would wait for two syncs.
func (c *committer) gather() {
	for last := c.syncing.Load(); last != nil && last.waiters.Load() > 0; {
		<-c.resumed
	}
}

func (c *committer) sync(batch *pebble.Batch) error {
	if err := cmp.Or(context.Cause(c.store.healthy), c.store.guard.Stall(c.store.db)); err != nil {
		return err
	}
	if err := c.store.upgrade(); err != nil {
		return err
	}
	// A failed sync stops the store, and Apply then returns nil.
	if err := c.store.db.Apply(batch, pebble.Sync); err != nil || c.store.healthy.Err() != nil {
		return err
	}
	return batch.Close()
}
