package core

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/protocol"
)

// BeginAttempt implements [protocol.WorkStore].
func (m Methods) BeginAttempt(ctx context.Context, req protocol.AttemptRequest) (int64, error) {
	if err := req.Validate(); err != nil {
		return 0, err
	}
	return decide(ctx, m, req.Stream, func(st *index.Stream, tx *index.Tx) (int64, error) { return st.BeginAttempt(tx, &req) })
}

// AddWork implements [protocol.WorkStore].
func (m Methods) AddWork(ctx context.Context, id streambed.StreamID, work protocol.Work) error {
	if err := work.Validate(); err != nil {
		return err
	}
	return m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error { return st.AddWork(tx, work) })
}

// ListWork implements [protocol.WorkStore].
func (m Methods) ListWork(ctx context.Context, req protocol.WorkRequest) ([]protocol.Work, error) {
	return ask(ctx, m, req.Stream, func(v index.View, snapshot *index.Snapshot) ([]protocol.Work, error) {
		return snapshot.ListWork(v, &req)
	})
}

// Resolve implements [protocol.WorkStore].
func (m Methods) Resolve(ctx context.Context, id streambed.StreamID, verdicts []protocol.Verdict) error {
	if err := protocol.ValidateVerdicts(verdicts); err != nil {
		return err
	}
	return m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error { return st.Resolve(tx, verdicts) })
}
