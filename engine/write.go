package engine

import (
	"context"
	"sync"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
)

// A txn is one operation on a stream's writer's half, and the view that it reads through.
type txn struct {
	index.Tx
	ctx    context.Context
	store  *Store
	stream *stream
}

var txns = sync.Pool{New: func() any { return new(txn) }}

// Get and Scan first wait for the stream's earlier writes to reach Pebble.
// Get need not wait for plain appends, so new producers share a sync like known ones.
func (t *txn) Get(key []byte) ([]byte, error) {
	if err := t.store.commits.wait(t.ctx, t.stream.saved); err != nil {
		return nil, err
	}
	return t.store.view(t.stream.id).Get(key)
}

func (t *txn) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	if err := t.store.commits.wait(t.ctx, t.stream.last); err != nil {
		return err
	}
	return t.store.view(t.stream.id).Scan(lo, hi, order, visit)
}

// Write runs op and returns once its result is durable.
func (s backend) Write(ctx context.Context, id streambed.StreamID, op core.Operation) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.leave()
	st, err := s.acquire(ctx, id)
	if err != nil {
		return err
	}
	defer st.Release()
	g, refusal := s.submit(ctx, st, func(tx *index.Tx) error {
		if st.state == nil {
			return index.NotFound(id)
		}
		return op(st.state, tx)
	})
	// A refusal or a repeat waits too: it rests on earlier writes, which a power cut could still undo.
	if err := s.commits.wait(ctx, g); err != nil {
		return err
	}
	return refusal
}

// submit runs op under the stream's lock and queues its writes. It returns the
// group that makes the stream's state, as op left it, durable.
func (s *Store) submit(ctx context.Context, st *stream, op func(*index.Tx) error) (*group, error) {
	if err := s.commits.admit(ctx); err != nil {
		return nil, err
	}
	if err := st.writer.acquire(ctx); err != nil {
		return nil, err
	}
	t := txns.Get().(*txn)
	t.ctx, t.store, t.stream, t.View = ctx, s, st, t
	t.Now, t.Epoch = time.Now(), s.epoch
	ours := true
	defer func() {
		if ours {
			t.end()
		}
	}()
	if err := op(&t.Tx); err != nil || len(t.Writes) == 0 {
		return st.last, err
	}
	var records []streambed.Record
	if len(t.Records) > 0 && st.Followed() {
		records = core.CopyForTail(t.Records)
	}
	// This fails only if Close is waiting for the gate.
	if !s.wantsFile(st, &t.Tx) || !s.gate.TryRLock() {
		return t.queue(records), nil
	}
	// The file is written on another goroutine, so that the caller can give up on a slow disk.
	ours = false
	st.Hold()
	queued := make(chan *group, 1)
	go func() {
		defer s.leave()
		defer st.Release()
		defer t.end()
		s.moveToFile(st, &t.Tx)
		queued <- t.queue(records)
	}()
	select {
	case g := <-queued:
		return g, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// queue joins the transaction's writes to the open group. The records are for the stream's followers.
func (t *txn) queue(records []streambed.Record) *group {
	st := t.stream
	var head *index.Head
	if st.state != nil {
		head = &st.state.Head
	}
	st.last = t.store.commits.add(&t.Tx, st, head, records)
	if t.Saved {
		st.saved = st.last
	}
	return st.last
}

// end lets go of the stream's lock, and of the transaction.
func (t *txn) end() {
	t.stream.writer.release()
	t.Reset()
	t.ctx, t.store, t.stream = nil, nil, nil
	txns.Put(t)
}
