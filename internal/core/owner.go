package core

import (
	"cmp"
	"context"
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/protocol"
)

// Reconcile implements [protocol.OwnerStore].
func (m Methods) Reconcile(ctx context.Context, id streambed.StreamID, generation int64, outcome streambed.Outcome) error {
	refusal := m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error { return st.Reconcile(tx, generation, outcome) })
	if outcome == "" || !errors.Is(refusal, protocol.ErrEarlierStage) {
		return refusal
	}
	err := m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
		st.BeginClosing(tx, generation)
		return nil
	})
	return cmp.Or(err, refusal)
}

// BeginRun implements [protocol.OwnerStore].
func (m Methods) BeginRun(ctx context.Context, id streambed.StreamID, generation int64, run string, replaces *protocol.Replacement) error {
	if err := replaces.Validate(run); err != nil {
		return err
	}
	return m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error { return st.BeginRun(tx, generation, run, replaces) })
}

// RollBack implements [protocol.OwnerStore].
func (m Methods) RollBack(ctx context.Context, id streambed.StreamID, rollback protocol.Rollback) error {
	if err := rollback.Validate(); err != nil {
		return err
	}
	return m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error { return st.RollBack(tx, &rollback) })
}

// Runs implements [protocol.OwnerStore].
func (m Methods) Runs(ctx context.Context, id streambed.StreamID, from string, limit int) (runs []protocol.Run, err error) {
	err = m.backend.Read(ctx, id, func(v index.View, snapshot *index.Snapshot) (err error) {
		runs, err = snapshot.Runs(v, from, limit)
		return err
	})
	return runs, err
}

// DueForReview implements [protocol.OwnerStore].
func (m Methods) DueForReview(ctx context.Context, req protocol.DueRequest) ([]streambed.StreamID, error) {
	return List(ctx, m.backend, func(v index.View) ([]streambed.StreamID, error) { return index.Reviews(v, req) })
}

// Review implements [protocol.OwnerStore].
func (m Methods) Review(ctx context.Context, id streambed.StreamID, review protocol.Review) error {
	return m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error { return st.Review(tx, review) })
}
