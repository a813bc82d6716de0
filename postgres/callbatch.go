package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// errConflict says that another process has written to the stream, or has it locked.
var errConflict = errors.New("streambed: the stream has changed")

// A callBatch is the calls that were waiting on one stream. It takes one commit, or one read if none of them writes.
type callBatch struct {
	*Store
	stream *stream
	calls  []*call
	stale  bool
	// timeout grows, so that a deletion which takes long is made in the end.
	timeout time.Duration
	// execution is the newest run of the calls. inDoubt has the runs whose commits may have landed.
	execution *execution
	inDoubt   []*execution
}

// process answers some of the calls, and returns the rest.
func (b *callBatch) process() (rest []*call) {
	all := b.calls
	err := b.retry(b.open, b.try)
	if err != nil {
		// Followers then ask for themselves, and get the error.
		b.setWatermark(b.stream, nil, "", nil)
		if len(b.inDoubt) > 0 {
			b.announce(b.stream.id, "")
		}
	} else if b.execution != nil {
		all, rest = all[:b.execution.served], slices.Clone(all[b.execution.served:])
	}
	for _, c := range all {
		if !c.writes() && b.stream.state == nil {
			c.refusal = index.NotFound(b.stream.id)
		}
		c.err = cmp.Or(err, c.refusal)
		close(c.done)
	}
	b.execution.free()
	return rest
}

func (b *callBatch) try() (err error) {
	st := b.stream
	if !slices.ContainsFunc(b.calls, func(c *call) bool { return c.ctx.Err() == nil }) {
		return cmp.Or(b.ended(b.calls[0].ctx), context.Canceled)
	}
	err = errConflict
	if st.state != nil && !b.stale {
		err = b.optimistic()
	}
	if errors.Is(err, errConflict) {
		st.state = nil
		if slices.ContainsFunc(b.calls, (*call).writes) {
			err = b.with(b.open, b.pessimistic)
		} else {
			err = b.with(b.open, b.load)
		}
	}
	if err != nil {
		st.state = nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		b.timeout = min(2*b.timeout, time.Hour)
	}
	return err
}

// optimistic runs the calls on the cached state, with no lock. It returns errConflict if that state was out of date.
func (b *callBatch) optimistic() error {
	st := b.stream
	unchanged := func(x *session) func() error {
		row := x.queueStreamRow(st.id, false)
		return func() error {
			if row().version != st.version {
				return errConflict
			}
			return nil
		}
	}
	e, err := b.run(st.state, st.version, streambed.Epoch(b.lastEpoch.Load()), func(ctx context.Context) index.View { return &poolView{ctx: ctx, store: b.Store, check: unchanged} })
	switch {
	case err != nil:
		return err
	case len(e.writes) == 0:
		return b.with(b.open, func(x *session) error {
			answer := unchanged(x)
			return cmp.Or(x.flush(b.open), answer())
		})
	}
	if err = b.commit(&e.change); errors.Is(err, errInDoubt) {
		b.inDoubt = append(b.inDoubt, e)
	} else if err == nil {
		b.publish(e)
	} else if !isOutage(err) {
		// It may be another stream's error.
		return errConflict
	}
	return err
}

// pessimistic runs the calls with the stream's row locked. Locking is a write, so the commit also makes durable all that was read.
func (b *callBatch) pessimistic(x *session) error {
	ctx, id := b.open, b.stream.id
	x.timeout = b.timeout
	x.begin(readCommitted)
	row, state, tail, err := b.fetch(x, true)
	if err != nil {
		return err
	} else if state == nil {
		x.barrier(id)
	}
	for _, earlier := range slices.Backward(b.inDoubt) {
		if landed, known := row.version.includes(&earlier.change); landed && earlier == b.execution {
			if err := x.commit(ctx); err != nil {
				return err
			}
			b.setWatermark(b.stream, state, row.version, tail)
			b.announce(id, row.version)
			b.compactor.Wake()
			return nil
		} else if landed || !known {
			return fmt.Errorf("streambed: %w, since others have written to the stream; the call may be repeated", errInDoubt)
		}
	}
	var before *index.Head
	if state != nil {
		before = new(state.Head)
	}
	e, err := b.run(state, row.version, x.epoch, func(ctx context.Context) index.View { return x.view(ctx) })
	if err != nil {
		return err
	} else if len(e.writes) > 0 {
		x.swap(new([]bool), &e.change)
	}
	if err = x.commit(ctx); errors.Is(err, errInDoubt) && len(e.writes) > 0 {
		b.inDoubt = append(b.inDoubt, e)
	} else if err == nil {
		if before != nil {
			b.moveWatermark(b.stream, before, row.version, tail)
		}
		b.publish(e)
	}
	return err
}

func (b *callBatch) publish(e *execution) {
	b.setWatermark(b.stream, e.state, e.to, e.records)
	if len(e.writes) > 0 {
		b.announce(e.id, e.to)
	}
	if e.rescheduled {
		b.compactor.Wake()
	}
}
