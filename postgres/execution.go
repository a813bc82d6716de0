package postgres

import (
	"context"
	"errors"
	"sync"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
)

// An execution is one run of a [callBatch], and what it would commit.
type execution struct {
	change
	// served counts the calls that were run. The rest wait for the next batch.
	served int
	// state is what they left: nil if there is no stream.
	state *index.Stream
	// records are all that they added, or none.
	records            []streambed.Record
	partial            bool
	saved, rescheduled bool
	txs                []*index.Tx
}

var txs = sync.Pool{New: func() any { return new(index.Tx) }}

func (e *execution) free() {
	if e == nil {
		return
	}
	for _, tx := range e.txs {
		tx.Reset()
		txs.Put(tx)
	}
	e.txs, e.writes = nil, nil
}

// run runs calls on state, for as long as none needs to read what an earlier one wrote.
func (b *callBatch) run(state *index.Stream, at rowVersion, epoch streambed.Epoch, view func(context.Context) index.View) (*execution, error) {
	b.execution.free()
	e := &execution{change: change{id: b.stream.id, from: at, to: at, epoch: epoch}, state: state}
	b.execution = e
	for _, c := range b.calls {
		if c.writes() {
			if e.bytes >= maxGroupBytes {
				break
			} else if err := b.runCall(e, c, view(c.ctx)); errors.Is(err, errDeferred) {
				break
			} else if err != nil {
				return nil, err
			}
		}
		e.served++
	}
	switch {
	case e.state == nil:
		e.to = ""
	case len(e.writes) > 0:
		e.to = b.writer.next(at)
	}
	return e, nil
}

func (b *callBatch) runCall(e *execution, c *call, view index.View) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refusal = b.ended(c.ctx); c.refusal != nil || c.abandoned {
		return nil
	} else if e.state == nil {
		c.refusal = index.NotFound(e.id)
		return nil
	}
	tx, guarded := txs.Get().(*index.Tx), &executionView{view: view, execution: e}
	e.txs = append(e.txs, tx)
	tx.View, tx.Now, tx.Epoch = guarded, b.now(), e.epoch
	if c.op != nil {
		c.refusal = c.op(e.state, tx)
	} else if c.deletes(&e.state.Head) {
		e.state.Delete(tx)
		e.state = nil
	}
	switch {
	case errors.Is(guarded.err, errDeferred) && c.refusal == nil:
		return errConflict // The rule went on without what it could not read.
	case guarded.err != nil:
		return guarded.err
	case c.refusal != nil:
		return nil
	}
	for _, w := range tx.Writes {
		e.bytes, e.rangeDeletes = e.bytes+len(w.Key)+len(w.Value), e.rangeDeletes || w.End != nil
	}
	e.writes, e.saved, e.rescheduled = append(e.writes, tx.Writes...), e.saved || tx.Saved, e.rescheduled || tx.Rescheduled
	if len(tx.Records) > 0 && !e.partial {
		var copied []streambed.Record
		if b.stream.Followed() {
			copied = core.CopyForTail(tx.Records)
		}
		e.records, e.partial = append(e.records, copied...), copied == nil
		if e.partial {
			e.records = nil
		}
	}
	return nil
}

// errDeferred puts off a call that would miss what an earlier one of its batch wrote.
var errDeferred = errors.New("streambed: an earlier write is not yet committed")

// An executionView keeps its own failure apart from the call's refusal.
type executionView struct {
	view      index.View
	execution *execution
	err       error
}

func (v *executionView) note(err error) error {
	if errors.Is(err, errDeferred) || errors.Is(err, errConflict) || errors.Is(err, errDatabase) {
		v.err = err
	}
	return err
}

// Get need not wait for plain appends, so new producers share a commit like known ones.
func (v *executionView) Get(key []byte) ([]byte, error) {
	if v.execution.saved {
		return nil, v.note(errDeferred)
	}
	value, err := v.view.Get(key)
	return value, v.note(err)
}

func (v *executionView) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	if len(v.execution.writes) > 0 {
		return v.note(errDeferred)
	}
	return v.note(v.view.Scan(lo, hi, order, visit))
}
