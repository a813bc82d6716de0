package provider

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed"
)

// codecRetryDelays are the pauses before a value that the codec failed on is tried again, in the background.
var codecRetryDelays = []time.Duration{10 * time.Millisecond, 100 * time.Millisecond}

// A sendQueue stands before a [streambed.Producer], and holds sent values until they have passed the codec.
// Whatever queues up during one call of the codec becomes the next. With no codec it is always empty.
//
// If the codec keeps failing, the values stay queued. Each later call tries them again, and returns
// the error if they still fail. So an outage leaves no hole, and does not outlast itself.
type sendQueue struct {
	producer *streambed.Producer
	// occupied says that the producer has not been given all that was sent.
	occupied atomic.Bool

	mu    sync.Mutex
	items []pending
	bytes int
	// sent counts the items that were queued, and passed those that the producer has taken.
	sent, passed int64
	draining     bool
	// failure is why the last drain stopped early. It is cleared once a later one gets further.
	failure error
	// moved, if anyone waits, is closed when any of the above changes for the better, or a drain stops.
	moved chan struct{}
}

// Send is [streambed.Producer.Send].
func (q *sendQueue) Send(ctx context.Context, item pending) error {
	if item.codec == nil && !q.occupied.Load() {
		return q.producer.Send(ctx, item.entry)
	}
	if err := q.refusal(ctx, &item); err != nil {
		return err
	}
	if item.codec == nil {
		item.entry.Body = slices.Clone(item.entry.Body)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.wait(ctx, func() bool { return q.bytes < streambed.MaxPageBytes && len(q.items) < streambed.MaxPageRecords }); err != nil {
		return err
	}
	q.items = append(q.items, item)
	q.bytes += item.size
	q.sent++
	q.startDrain(ctx)
	return nil
}

// refusal returns the error with which the producer would refuse an item now.
func (q *sendQueue) refusal(ctx context.Context, item *pending) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := q.producer.Err(); err != nil || item.codec != nil {
		return err
	}
	return new(streambed.Budget).Add(&item.entry)
}

// Flush is [streambed.Producer.Flush].
func (q *sendQueue) Flush(ctx context.Context) error {
	err := q.awaitPassed(ctx)
	// What came before a value that the codec fails on is still written.
	if flushErr := q.producer.Flush(ctx); flushErr != nil {
		return flushErr
	}
	return err
}

// Append is [streambed.Producer.Append].
func (q *sendQueue) Append(ctx context.Context, entries ...streambed.Entry) (streambed.Cursor, error) {
	if err := q.awaitPassed(ctx); err != nil {
		return streambed.Cursor{}, err
	}
	return q.producer.Append(ctx, entries...)
}

// awaitPassed waits until the producer has all that was sent before the call.
func (q *sendQueue) awaitPassed(ctx context.Context) error {
	if !q.occupied.Load() {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	sent := q.sent
	return q.wait(ctx, func() bool { return q.passed >= sent })
}

// wait is called with mu held, and lets go of it until ready. It first has any items that failed tried again.
func (q *sendQueue) wait(ctx context.Context, ready func() bool) error {
	if q.failure != nil {
		q.startDrain(ctx)
	}
	for q.failure != nil || !ready() {
		if !q.draining {
			return q.failure
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if q.moved == nil {
			q.moved = make(chan struct{})
		}
		moved := q.moved
		q.mu.Unlock()
		select {
		case <-moved:
		case <-ctx.Done():
		}
		q.mu.Lock()
	}
	return nil
}

func (q *sendQueue) startDrain(ctx context.Context) {
	if !q.draining {
		q.draining = true
		q.occupied.Store(true)
		// What Send accepted is written even if this caller's context ends.
		go q.drain(context.WithoutCancel(ctx))
	}
}

func (q *sendQueue) drain(ctx context.Context) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var spare []pending
	for len(q.items) > 0 {
		batch, bytes := q.items, q.bytes
		q.items, q.bytes = spare, 0
		q.notify()
		q.mu.Unlock()
		passed, err := q.pass(ctx, batch)
		q.mu.Lock()
		q.passed += int64(passed)
		if q.failure = err; err != nil {
			q.items, q.bytes = slices.Concat(batch[passed:], q.items), q.bytes+bytes
			break
		}
		spare = batch[:0]
	}
	q.draining = false
	if len(q.items) == 0 {
		// An idle producer keeps no buffer.
		q.items = nil
		q.occupied.Store(false)
	}
	q.notify()
}

// pass encodes items and gives them to the producer, and returns how many it took.
func (q *sendQueue) pass(ctx context.Context, items []pending) (passed int, _ error) {
	for delays := codecRetryDelays; ; delays = delays[1:] {
		count, err := encodePending(items[passed:])
		for end := passed + count; passed < end; passed++ {
			if err := q.producer.Send(ctx, items[passed].entry); err != nil {
				return passed, err
			}
		}
		if err == nil {
			return passed, nil
		}
		if len(delays) == 0 {
			return passed, fmt.Errorf("a value that was sent earlier is not written, nor any after it: %w", err)
		}
		time.Sleep(delays[0])
	}
}

func (q *sendQueue) notify() {
	if q.moved != nil {
		close(q.moved)
		q.moved = nil
	}
}
