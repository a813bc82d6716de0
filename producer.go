package streambed

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/streambed/streambed/internal/anonymous"
	"github.com/streambed/streambed/internal/stack"
)

// The bounds of a producer's queue. As much again may be on its way to the store.
const (
	queueBytes   = 1 << 20
	queueRecords = 8192
)

// ProducerOptions give a producer its identity. The zero value is an anonymous producer: a new one, with a unique id.
type ProducerOptions struct {
	// ID names the producer across restarts: one that starts again with the same
	// id, attempt and sequence repeats its appends, and they land once.
	ID string
	// Attempt is 1 if zero. A higher attempt supersedes the lower ones.
	Attempt int64
	// Sequence is that of the first record. Set it to carry on an attempt without repeating it.
	Sequence int64
}

// A Producer writes to one stream, in order, numbering its records so that each
// lands once. It is safe for concurrent use, and needs a Flush but no Close.
type Producer struct {
	store   Appender
	stream  StreamID
	id      string
	attempt int64

	// turn is held for each call to the store, and guards sequence and last.
	turn     chan struct{}
	sequence sequence
	// last is the cursor after the last append that was acknowledged.
	last Cursor

	mu sync.Mutex
	// queue is nil while nothing waits to be written.
	queue      *sendQueue
	sending    bool
	sent, done int64
	err        error
	// moved, if anyone waits, is closed when a full queue empties or done advances.
	moved chan struct{}
}

// sendQueue holds copies of entries, since callers reuse their buffers.
type sendQueue struct {
	entries []Entry
	bodies  []byte
	bytes   int
	budget  Budget
}

// sendQueues are shared, so that an idle producer holds no buffer and a busy one allocates none.
var sendQueues = sync.Pool{New: func() any { return new(sendQueue) }}

func (q *sendQueue) hasRoom() bool {
	return q == nil || q.bytes < queueBytes && len(q.entries) < queueRecords
}

func (q *sendQueue) recycle() {
	if cap(q.bodies) <= 2*queueBytes {
		clear(q.entries)
		*q = sendQueue{entries: q.entries[:0], bodies: q.bodies[:0]}
		sendQueues.Put(q)
	}
}

// NewProducer returns a producer on a stream. Bad options are reported by its first write.
func NewProducer(store Appender, stream StreamID, options ProducerOptions) *Producer {
	numbers := sequence{next: options.Sequence}
	if options.ID == "" {
		numbers.sent = time.Now().UnixMilli()
		options.ID = anonymous.NewID(numbers.sent)
	}
	return &Producer{
		store: store, stream: stream, id: options.ID, attempt: cmp.Or(options.Attempt, 1),
		sequence: numbers, last: Cursor{Stream: stream, Epoch: FirstEpoch}, turn: make(chan struct{}, 1),
	}
}

// ID returns the producer's id.
func (p *Producer) ID() string { return p.id }

// Attempt returns the producer's attempt.
func (p *Producer) Attempt() int64 { return p.attempt }

// Append writes entries atomically, after all that was sent before, and returns
// the cursor after the last once they are durable. With no entries it only flushes,
// and returns the cursor after the producer's last record, or the stream's start if it has none.
//
// If it fails with the outcome unknown, as when ctx ends, call it again with the
// same entries before any other write: they land once. Any other entries are new
// records, which follow the ones in doubt if those did land.
func (p *Producer) Append(ctx context.Context, entries ...Entry) (Cursor, error) {
	if err := p.Flush(ctx); err != nil {
		return Cursor{}, err
	}
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
		if len(entries) == 0 {
			return p.last, nil
		}
		return p.write(ctx, entries)
	case <-ctx.Done():
		return Cursor{}, ctx.Err()
	}
}

// Send queues a copy of entry and returns, waiting only while the queue is full.
// Whatever queues up during one write becomes the next, so there is no fixed delay.
//
// An entry that is itself invalid is refused at once. A write that fails is
// reported by the next call, and by every one after it: records sent behind it
// are not written, so the stream never has a hole.
func (p *Producer) Send(ctx context.Context, entry Entry) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil || !p.queue.hasRoom() {
		if err := p.wait(ctx, func() bool { return p.queue.hasRoom() }); err != nil {
			return err
		}
	}
	q := p.queue
	if q == nil {
		q = sendQueues.Get().(*sendQueue)
	}
	if err := q.budget.Add(&entry); err != nil {
		return err
	}
	q.bytes += len(entry.Body) + len(entry.Metadata)
	q.bodies = append(q.bodies, entry.Body...)
	q.entries = append(q.entries, Entry{entry.Kind, entry.Topic, entry.Metadata, q.bodies[len(q.bodies)-len(entry.Body):]})
	p.queue = q
	p.sent++
	if !p.sending {
		p.sending = true
		go p.drain(ctx)
	}
	return nil
}

// Flush waits until all that was sent before the call is durable.
func (p *Producer) Flush(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	sent := p.sent
	return p.wait(ctx, func() bool { return p.done >= sent })
}

// Err returns the failure of a write of sent records, which every later call returns too. It does not wait.
func (p *Producer) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

// wait is called with mu held, and lets go of it until ready.
func (p *Producer) wait(ctx context.Context, ready func() bool) error {
	for p.err == nil && !ready() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if p.moved == nil {
			p.moved = make(chan struct{})
		}
		moved := p.moved
		p.mu.Unlock()
		select {
		case <-moved:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
	return p.err
}

func (p *Producer) drain(ctx context.Context) {
	stack.Grow()
	// What Send accepted is written even if its caller's context ends.
	ctx = context.WithoutCancel(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.queue != nil && p.err == nil {
		batch := p.queue
		p.queue = nil
		if !batch.hasRoom() {
			p.notify()
		}
		p.mu.Unlock()
		p.turn <- struct{}{}
		_, err := p.write(ctx, batch.entries)
		<-p.turn
		p.mu.Lock()
		p.done += int64(len(batch.entries))
		if err != nil {
			p.err = fmt.Errorf("sent records were not written: %w", err)
		} else {
			batch.recycle()
		}
		p.notify()
	}
	p.queue, p.sending = nil, false
}

func (p *Producer) notify() {
	if p.moved != nil {
		close(p.moved)
		p.moved = nil
	}
}
