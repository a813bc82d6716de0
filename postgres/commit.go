package postgres

import (
	"errors"
	"slices"
	"sync"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

const (
	// maxGroupBytes is the size past which writes wait for the next commit. One may go over it.
	maxGroupBytes = 8 << 20
	// maxConcurrentGroups is how many groups are committed at once: one can be sent while another waits for the disk.
	maxConcurrentGroups = 2
)

// A change takes a stream from one row version to another.
type change struct {
	id       streambed.StreamID
	from, to rowVersion
	// epoch is the one that the writes assume. They must not land on a server that has another.
	epoch  streambed.Epoch
	writes []index.Write
	bytes  int
	// rangeDeletes says that it deletes a range of keys, which can take long.
	rangeDeletes bool

	done chan error
}

// The committer puts the changes of many streams in one transaction, with no timer: a
// lone writer waits for one commit, and concurrent writers share it. A group waits for no row's lock.
type committer struct {
	store   *Store
	mu      sync.Mutex
	queue   []*change
	running int
}

// commit returns errConflict if the stream's row is locked, or is not at the version that the change starts from.
func (c *committer) commit(ch *change) error {
	ch.done = make(chan error, 1)
	if ch.rangeDeletes {
		c.send([]*change{ch})
		return <-ch.done
	}
	c.mu.Lock()
	c.queue = append(c.queue, ch)
	if c.running < maxConcurrentGroups {
		c.running++
		// Close is still waiting for the caller, so it is safe to add a worker.
		c.store.workers.Go(c.drain)
	}
	c.mu.Unlock()
	return <-ch.done
}

func (c *committer) drain() {
	for {
		c.mu.Lock()
		n := 0
		for bytes := 0; n < len(c.queue) && bytes < maxGroupBytes; n++ {
			bytes += c.queue[n].bytes + leastRowBytes
		}
		group := c.queue[:n]
		if c.queue = c.queue[n:]; n == 0 {
			c.queue = nil
			c.running--
		}
		c.mu.Unlock()
		if n == 0 {
			return
		}
		c.send(group)
	}
}

func (c *committer) send(group []*change) {
	var won []bool
	err := c.store.with(c.store.open, func(x *session) error {
		x.begin(readCommitted)
		x.swap(&won, group...)
		if err := x.flush(x.open); err != nil {
			return err
		}
		if slices.ContainsFunc(group, func(ch *change) bool { return ch.epoch != x.epoch }) {
			return errConflict
		}
		return x.commit(x.open)
	})
	for i, ch := range group {
		if (err == nil || errors.Is(err, errInDoubt)) && !won[i] {
			ch.done <- errConflict
		} else {
			ch.done <- err
		}
	}
}
