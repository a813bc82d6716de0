package core

import (
	"cmp"
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// Stage implements [streambed.TaskStore].
func (m Methods) Stage(ctx context.Context, id streambed.StreamID, task streambed.Task, effects streambed.Effects) error {
	if err := task.Validate(&effects); err != nil {
		return err
	}
	return m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
		if full := m.backend.Room(tx.Now, effects.Entries); full != nil {
			if grows, err := st.StageGrows(tx.View, &task, &effects); grows || err != nil {
				return cmp.Or(err, full)
			}
		}
		return st.Stage(tx, task, effects)
	})
}

// Promote implements [streambed.TaskStore].
func (m Methods) Promote(ctx context.Context, id streambed.StreamID, task streambed.Task) (streambed.Receipt, error) {
	return decide(ctx, m, id, func(st *index.Stream, tx *index.Tx) (streambed.Receipt, error) { return st.Promote(tx, task) })
}

// Drop implements [streambed.TaskStore].
func (m Methods) Drop(ctx context.Context, id streambed.StreamID, task streambed.Task) error {
	return m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error { return st.Drop(tx, task) })
}

// Pending implements [streambed.TaskStore].
func (m Methods) Pending(ctx context.Context, after streambed.StreamID) ([]streambed.Pending, error) {
	return List(ctx, m.backend, func(v index.View) ([]streambed.Pending, error) { return index.Pending(v, after) })
}

// NextWake implements [streambed.TaskStore].
func (m Methods) NextWake(ctx context.Context, req streambed.WakeRequest) (streambed.Wake, error) {
	waker := index.NewWaker(req)
	for {
		var wake *streambed.Wake
		var due bool
		err := m.backend.Watch(ctx, req.Stream, func(v index.View, snapshot *index.Snapshot) (err error) {
			wake, due, err = waker.Poll(v, snapshot)
			return err
		}, func() (goOn, again bool) { return wake == nil && !due, false })
		if err == nil && due {
			err = m.backend.Write(ctx, req.Stream, func(st *index.Stream, tx *index.Tx) (err error) {
				wake, err = st.IssueWake(tx, req)
				return err
			})
		}
		if err != nil {
			return streambed.Wake{}, err
		}
		if wake != nil {
			return *wake, nil
		}
	}
}

// EndWatch implements [streambed.TaskStore].
func (m Methods) EndWatch(ctx context.Context, id streambed.StreamID, run string) error {
	return m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
		st.EndWatch(tx, run)
		return nil
	})
}

// Digests implements [streambed.TaskStore].
func (m Methods) Digests(ctx context.Context, id streambed.StreamID, offset int64) (digests []uint64, err error) {
	err = m.backend.Read(ctx, id, func(v index.View, snapshot *index.Snapshot) (err error) {
		digests, err = snapshot.Digests(v, offset)
		return err
	})
	return digests, err
}
