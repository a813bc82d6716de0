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
	return view{t.store.db, t.stream.id}.Get(key)
}

func (t *txn) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	if err := t.store.commits.wait(t.ctx, t.stream.last); err != nil {
		return err
	}
	return view{t.store.db, t.stream.id}.Scan(lo, hi, order, visit)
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
	defer st.writer.release()
	t := txns.Get().(*txn)
	t.ctx, t.store, t.stream, t.View, t.Now = ctx, s, st, t, time.Now()
	defer func() {
		t.Reset()
		t.ctx, t.store, t.stream = nil, nil, nil
		txns.Put(t)
	}()
	if err := op(&t.Tx); err != nil || len(t.Writes) == 0 {
		return st.last, err
	}
	u := update{stream: st, deleted: st.state == nil}
	if !u.deleted {
		u.head = st.state.Head
	}
	if len(t.Records) > 0 && st.Followed() {
		u.records = core.CopyForTail(t.Records)
	}
	st.last = s.commits.add(&t.Tx, u)
	if t.Saved {
		st.saved = st.last
	}
	return st.last, nil
}
