package engine

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// Stage implements [streambed.TaskStore].
func (s *Store) Stage(ctx context.Context, id streambed.StreamID, task streambed.Task, effects streambed.Effects) error {
	if err := task.Validate(&effects); err != nil {
		return err
	}
	return s.write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
		if full := s.space.take(tx.Now, effects.Entries); full != nil {
			grows, err := st.StageGrows(tx.View, &task, &effects)
			if err = s.refuse(full, grows, err); err != nil {
				return err
			}
		}
		return st.Stage(tx, task, effects)
	})
}

// Promote implements [streambed.TaskStore].
func (s *Store) Promote(ctx context.Context, id streambed.StreamID, task streambed.Task) (receipt streambed.Receipt, err error) {
	err = s.write(ctx, id, func(st *index.Stream, tx *index.Tx) (err error) {
		receipt, err = st.Promote(tx, task)
		return err
	})
	return durable(receipt, err)
}

// Drop implements [streambed.TaskStore].
func (s *Store) Drop(ctx context.Context, id streambed.StreamID, task streambed.Task) error {
	return s.write(ctx, id, func(st *index.Stream, tx *index.Tx) error { return st.Drop(tx, task) })
}

// Pending implements [streambed.TaskStore].
func (s *Store) Pending(ctx context.Context, after streambed.StreamID) ([]streambed.Pending, error) {
	return listDurable(ctx, s, func(v index.View) ([]streambed.Pending, error) { return index.Pending(v, after) })
}

// NextWake implements [streambed.TaskStore].
func (s *Store) NextWake(ctx context.Context, req streambed.WakeRequest) (streambed.Wake, error) {
	waker := index.NewWaker(req)
	for {
		var wake *streambed.Wake
		var due bool
		err := s.watch(ctx, req.Stream, func(v index.View, snapshot *index.Snapshot) (err error) {
			wake, due, err = waker.Poll(v, snapshot)
			return err
		}, func() (goOn, again bool) { return wake == nil && !due, false })
		if err == nil && due {
			err = s.write(ctx, req.Stream, func(st *index.Stream, tx *index.Tx) (err error) {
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
func (s *Store) EndWatch(ctx context.Context, id streambed.StreamID, run string) error {
	return s.write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
		st.EndWatch(tx, run)
		return nil
	})
}

// Digests implements [streambed.TaskStore].
func (s *Store) Digests(ctx context.Context, id streambed.StreamID, offset int64) (digests []uint64, err error) {
	err = s.read(ctx, id, func(v index.View, snapshot *index.Snapshot) (err error) {
		digests, err = snapshot.Digests(v, offset)
		return err
	})
	return digests, err
}
