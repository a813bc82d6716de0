package postgres

import (
	"context"
	"errors"
	"sync"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
)

// A round is one run of a turn's calls, and what they would commit.
type round struct {
	change
	// served counts the calls that were run. The rest wait for the next turn.
	served int
	// before has the head that they began with, and state is what they left: nil if there is no stream.
	before, state *index.Stream
	// records are all that they added, or none.
	records       []streambed.Record
	partial       bool
	saved, untidy bool
	txs           []*index.Tx
}

var txs = sync.Pool{New: func() any { return new(index.Tx) }}

func (r *round) free() {
	if r == nil {
		return
	}
	for _, tx := range r.txs {
		tx.Reset()
		txs.Put(tx)
	}
	r.txs, r.writes = nil, nil
}

// run runs calls on state, for as long as none needs to read what an earlier one wrote.
func (t *turn) run(state *index.Stream, at stamp, view func(context.Context) index.View) (*round, error) {
	t.round.free()
	r := &round{change: change{id: t.stream.id, from: at, to: at}, state: state}
	if t.round = r; state != nil {
		r.before = &index.Stream{Head: state.Head}
	}
	for _, c := range t.calls {
		if c.writes() {
			if r.bytes >= maxGroupBytes {
				break
			} else if err := t.runCall(r, c, view(c.ctx)); errors.Is(err, errLater) {
				break
			} else if err != nil {
				return nil, err
			}
		}
		r.served++
	}
	switch {
	case r.state == nil:
		r.to = ""
	case len(r.writes) > 0:
		r.to = t.writer.next(at)
	}
	return r, nil
}

func (t *turn) runCall(r *round, c *call, view index.View) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refusal = t.ended(c.ctx); c.refusal != nil || c.left {
		return nil
	} else if r.state == nil {
		c.refusal = index.NotFound(r.id)
		return nil
	}
	tx, guarded := txs.Get().(*index.Tx), &roundView{view: view, round: r}
	r.txs, tx.View, tx.Now = append(r.txs, tx), guarded, t.now()
	if c.op != nil {
		c.refusal = c.op(r.state, tx)
	} else if c.deletes(&r.state.Head) {
		r.state.Delete(tx)
		r.state = nil
	}
	switch {
	case errors.Is(guarded.err, errLater) && c.refusal == nil:
		return errMoved // The rule went on without what it could not read.
	case guarded.err != nil:
		return guarded.err
	case c.refusal != nil:
		return nil
	}
	for _, w := range tx.Writes {
		r.bytes, r.spans = r.bytes+len(w.Key)+len(w.Value), r.spans || w.End != nil
	}
	r.writes, r.saved, r.untidy = append(r.writes, tx.Writes...), r.saved || tx.Saved, r.untidy || tx.Untidy
	if len(tx.Records) > 0 && !r.partial {
		var copied []streambed.Record
		if t.stream.Followed() {
			copied = core.CopyForTail(tx.Records)
		}
		if r.records, r.partial = append(r.records, copied...), copied == nil; r.partial {
			r.records = nil
		}
	}
	return nil
}

// errLater puts off a call that would miss what an earlier one of its round wrote.
var errLater = errors.New("streambed: an earlier write is not yet committed")

// A roundView keeps its own failure apart from the call's refusal.
type roundView struct {
	view  index.View
	round *round
	err   error
}

func (v *roundView) note(err error) error {
	if errors.Is(err, errLater) || errors.Is(err, errMoved) || errors.Is(err, errDatabase) {
		v.err = err
	}
	return err
}

// Get need not wait for plain appends, so new producers share a commit like known ones.
func (v *roundView) Get(key []byte) ([]byte, error) {
	if v.round.saved {
		return nil, v.note(errLater)
	}
	value, err := v.view.Get(key)
	return value, v.note(err)
}

func (v *roundView) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	if len(v.round.writes) > 0 {
		return v.note(errLater)
	}
	return v.note(v.view.Scan(lo, hi, order, visit))
}
