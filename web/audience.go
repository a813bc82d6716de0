package web

import (
	"container/list"
	"runtime"
	"sync"
	"time"
)

const (
	// crowd is how many readers make an audience worth pacing.
	crowd = 256
	// maxRest bounds the latency that pacing adds.
	maxRest = 50 * time.Millisecond
)

// An audience is the live readers of one feed.
//
// A crowd is woken in rounds with a rest between, and each reader then sends all that
// has come in one write. Woken for every batch, a crowd can keep every core busy, and
// the Go scheduler then leaves whatever waits on the network, appends too, at the back of a long queue.
type audience struct {
	mu sync.Mutex
	// readers keep their order, so that none is first in one round and last in the next.
	readers list.List
	// resting is set from a round until the next may start, and due if there is then cause for one.
	resting, due bool
}

func (a *audience) wake() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.due = a.resting; a.due {
		return
	}
	began := time.Now()
	for seat := a.readers.Front(); seat != nil; seat = seat.Next() {
		seat.Value.(*reader).poke()
	}
	if a.resting = a.readers.Len() >= crowd; a.resting {
		go a.rest(began)
	}
}

// rest lasts in proportion to the round, so that it fits the machine and its load.
func (a *audience) rest(began time.Time) {
	// This goes behind the readers that were woken, and so waits for about all of them, but not for one that stalls.
	runtime.Gosched()
	time.Sleep(min(time.Since(began)*2/3, maxRest))
	a.mu.Lock()
	due := a.due
	a.resting = false
	a.mu.Unlock()
	if due {
		a.wake()
	}
}

func (a *audience) add(r *reader) (seat *list.Element) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.readers.PushBack(r)
}

func (a *audience) remove(seat *list.Element) (left int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.readers.Remove(seat)
	return a.readers.Len()
}

func (a *audience) size() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.readers.Len()
}
