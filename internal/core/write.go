package core

import (
	"cmp"
	"context"
	"sync"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// An appendCall is the closure of one append, pooled so that an append allocates nothing.
type appendCall struct {
	backend Backend
	req     streambed.AppendRequest
	cursor  streambed.Cursor
	op      Operation
}

var appendCalls = sync.Pool{New: func() any {
	c := new(appendCall)
	c.op = c.apply
	return c
}}

func (c *appendCall) apply(st *index.Stream, tx *index.Tx) (err error) {
	if err := st.Head.Erased(); err != nil {
		return err
	}
	if full := c.backend.Room(tx.Now, c.req.Entries); full != nil {
		if grows, err := st.AppendGrows(tx.View, &c.req); grows || err != nil {
			return cmp.Or(err, full)
		}
	}
	c.cursor, err = st.Append(tx, &c.req)
	return err
}

// Append implements [streambed.Store].
func (m Methods) Append(ctx context.Context, req streambed.AppendRequest) (streambed.Cursor, error) {
	if err := req.Validate(); err != nil {
		return streambed.Cursor{}, err
	}
	c := appendCalls.Get().(*appendCall)
	// The call checks for a tombstone itself, since the check of a liveBackend allocates.
	c.backend, c.req = m.backend.Backend, req
	err := c.backend.Write(ctx, req.Stream, c.op)
	cursor := c.cursor
	*c = appendCall{op: c.op}
	appendCalls.Put(c)
	return durable(cursor, err)
}

// Write implements [streambed.Store].
func (m Methods) Write(ctx context.Context, req streambed.WriteRequest) (streambed.WriteResult, error) {
	if err := req.Validate(); err != nil {
		return streambed.WriteResult{}, err
	}
	return decide(ctx, m, req.Stream, func(st *index.Stream, tx *index.Tx) (streambed.WriteResult, error) {
		if full := m.backend.Room(tx.Now, req.Entries); full != nil {
			if grows, err := st.WriteGrows(tx.View, &req); grows || err != nil {
				return streambed.WriteResult{}, cmp.Or(err, full)
			}
		}
		return st.Write(tx, &req)
	})
}

// Touch implements [streambed.Store].
func (m Methods) Touch(ctx context.Context, id streambed.StreamID) error {
	return m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
		st.Touch(tx)
		return nil
	})
}

// DescribeProducer implements [streambed.Store].
func (m Methods) DescribeProducer(ctx context.Context, id streambed.StreamID, producer string) (streambed.ProducerInfo, error) {
	return decide(ctx, m, id, func(st *index.Stream, tx *index.Tx) (streambed.ProducerInfo, error) {
		return st.Producer(tx.View, producer)
	})
}

// Truncate implements [streambed.Store].
func (m Methods) Truncate(ctx context.Context, id streambed.StreamID, upTo int64) error {
	return m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error { return st.Truncate(tx, upTo) })
}

// CloseStream implements [streambed.Store].
func (m Methods) CloseStream(ctx context.Context, id streambed.StreamID, outcome streambed.Outcome) error {
	err := m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error { return st.Close(tx, outcome) })
	return m.closeTombstone(ctx, id, err)
}
