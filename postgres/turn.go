package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/streambed/streambed/index"
)

// errMoved says that another process has written to the stream, or has it locked.
var errMoved = errors.New("streambed: the stream has changed")

// A turn serves the calls that were waiting on a stream with one commit, or one look if none writes.
type turn struct {
	*Store
	stream *stream
	calls  []*call
	stale  bool
	// patience grows, so that a deletion which takes long is made in the end.
	patience time.Duration
	// round is the newest run of the calls, and doubts are the runs whose commits may have landed.
	round  *round
	doubts []*round
}

// take answers some of the calls, and returns the rest.
func (t *turn) take() (rest []*call) {
	all := t.calls
	err := t.retry(t.open, t.try)
	if err != nil {
		// Followers then ask for themselves, and get the error.
		if t.show(t.stream, nil, "", nil); len(t.doubts) > 0 {
			t.announce(t.stream.id, "")
		}
	} else if t.round != nil {
		all, rest = all[:t.round.served], slices.Clone(all[t.round.served:])
	}
	for _, c := range all {
		c.err = cmp.Or(err, c.refusal)
		close(c.done)
	}
	t.round.free()
	return rest
}

func (t *turn) try() (err error) {
	st := t.stream
	if !slices.ContainsFunc(t.calls, func(c *call) bool { return c.ctx.Err() == nil }) {
		return cmp.Or(t.ended(t.calls[0].ctx), context.Canceled)
	}
	if err = errMoved; st.state != nil && !t.stale {
		err = t.hopeful()
	}
	if errors.Is(err, errMoved) {
		st.state = nil
		if slices.ContainsFunc(t.calls, (*call).writes) {
			err = t.with(t.open, t.locked)
		} else {
			err = t.with(t.open, t.load)
		}
	}
	if err != nil {
		st.state = nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		t.patience = min(2*t.patience, time.Hour)
	}
	return err
}

// hopeful runs the calls on the state in memory, and then finds out whether that was right.
func (t *turn) hopeful() error {
	st := t.stream
	unmoved := func(x *session) func() error {
		row := x.stamped(st.id, false)
		return func() error {
			if row().stamp != st.stamp {
				return errMoved
			}
			return nil
		}
	}
	r, err := t.run(st.state, st.stamp, func(ctx context.Context) index.View { return &poolView{ctx: ctx, store: t.Store, check: unmoved} })
	switch {
	case err != nil:
		return err
	case len(r.writes) == 0:
		return t.with(t.open, func(x *session) error {
			answer := unmoved(x)
			return cmp.Or(x.flush(t.open), answer())
		})
	}
	if err = t.commits.commit(&r.change); errors.Is(err, errInDoubt) {
		t.doubts = append(t.doubts, r)
	} else if err == nil {
		t.publish(r)
	} else if !isOutage(err) {
		// It may be another stream's error.
		return errMoved
	}
	return err
}

// locked runs the calls with the stream's row locked. Locking is a write, so the commit also makes durable all that was read.
func (t *turn) locked(x *session) error {
	ctx, id := t.open, t.stream.id
	x.patience = t.patience
	x.begin(readCommitted)
	row, state, tail, err := t.fetch(x, true)
	if err != nil {
		return err
	} else if state == nil {
		x.barrier(id)
	}
	for _, doubt := range slices.Backward(t.doubts) {
		if landed, known := row.stamp.fate(&doubt.change); landed && doubt == t.round {
			if err := x.commit(ctx); err != nil {
				return err
			}
			t.show(t.stream, state, row.stamp, tail)
			t.announce(id, row.stamp)
			t.tidier.Wake()
			return nil
		} else if landed || !known {
			return fmt.Errorf("streambed: %w, since others have written to the stream; the call may be repeated", errInDoubt)
		}
	}
	r, err := t.run(state, row.stamp, func(ctx context.Context) index.View { return x.view(ctx) })
	if err != nil {
		return err
	} else if len(r.writes) > 0 {
		x.swap(new([]bool), &r.change)
	}
	if err = x.commit(ctx); errors.Is(err, errInDoubt) && len(r.writes) > 0 {
		t.doubts = append(t.doubts, r)
	} else if err == nil {
		if r.before != nil {
			t.show(t.stream, r.before, row.stamp, tail)
		}
		t.publish(r)
	}
	return err
}

func (t *turn) publish(r *round) {
	if t.show(t.stream, r.state, r.to, r.records); len(r.writes) > 0 {
		t.announce(r.id, r.to)
	}
	if r.untidy {
		t.tidier.Wake()
	}
}
