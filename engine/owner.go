package engine

import (
	"context"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// Reconcile implements [streambed.OwnerStore].
func (s *Store) Reconcile(ctx context.Context, id streambed.StreamID, generation int64, outcome streambed.Outcome) error {
	return s.write(ctx, id, func(st *index.Stream, tx *index.Tx) error { return st.Reconcile(tx, generation, outcome) })
}

// Runs implements [streambed.OwnerStore].
func (s *Store) Runs(ctx context.Context, id streambed.StreamID, from string, limit int) (runs []streambed.Run, err error) {
	err = s.read(ctx, id, func(v index.View, snapshot *index.Snapshot) (err error) {
		runs, err = snapshot.Runs(v, from, limit)
		return err
	})
	return runs, err
}

// DueForReview implements [streambed.OwnerStore].
func (s *Store) DueForReview(ctx context.Context, now time.Time) ([]streambed.StreamID, error) {
	return listDurable(ctx, s, func(v index.View) ([]streambed.StreamID, error) { return index.Reviews(v, now) })
}

// Review implements [streambed.OwnerStore].
func (s *Store) Review(ctx context.Context, id streambed.StreamID, review streambed.Review) error {
	return s.write(ctx, id, func(st *index.Stream, tx *index.Tx) error { return st.Review(tx, review) })
}
