package core

import (
	"cmp"
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/protocol"
)

// Stage implements [protocol.TaskStore].
func (m Methods) Stage(ctx context.Context, id streambed.StreamID, task streambed.Task, effects protocol.Effects) error {
	if err := effects.Validate(&task); err != nil {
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

// Promote implements [protocol.TaskStore].
func (m Methods) Promote(ctx context.Context, id streambed.StreamID, task streambed.Task) (protocol.Receipt, error) {
	return decide(ctx, m, id, func(st *index.Stream, tx *index.Tx) (protocol.Receipt, error) { return st.Promote(tx, task) })
}

// Drop implements [protocol.TaskStore].
func (m Methods) Drop(ctx context.Context, id streambed.StreamID, task streambed.Task) error {
	return m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error { return st.Drop(tx, task) })
}

// Pending implements [protocol.TaskStore].
func (m Methods) Pending(ctx context.Context, after streambed.StreamID) ([]protocol.Pending, error) {
	return List(ctx, m.backend, func(v index.View) ([]protocol.Pending, error) { return index.Pending(v, after) })
}

// Look implements [protocol.TaskStore].
func (m Methods) Look(ctx context.Context, req protocol.LookRequest) (view protocol.View, err error) {
	if err := req.Validate(); err != nil {
		return view, err
	}
	safe := false
	err = m.backend.Read(ctx, req.Stream, func(v index.View, snapshot *index.Snapshot) (err error) {
		view, safe, err = snapshot.Look(v, &req)
		return err
	})
	if err != nil || safe {
		return durable(view, err)
	}
	return decide(ctx, m, req.Stream, func(st *index.Stream, tx *index.Tx) (protocol.View, error) { return st.Look(tx, &req) })
}

// AwaitRun implements [protocol.TaskStore].
func (m Methods) AwaitRun(ctx context.Context, req protocol.RunRequest) (status protocol.RunStatus, err error) {
	var monitor index.Monitor
	err = m.backend.Watch(ctx, req.Stream, func(v index.View, snapshot *index.Snapshot) (err error) {
		status, err = monitor.Status(v, snapshot)
		return err
	}, func() (goOn, again bool) {
		return status.Revision == req.Revision && status.Behind == req.Behind, false
	})
	return durable(status, err)
}

// ListCarried implements [protocol.TaskStore].
func (m Methods) ListCarried(ctx context.Context, req protocol.CarriedRequest) ([]protocol.Carried, error) {
	return ask(ctx, m, req.Stream, func(v index.View, snapshot *index.Snapshot) ([]protocol.Carried, error) {
		return snapshot.ListCarried(v, req.Other)
	})
}

// Digests implements [protocol.TaskStore].
func (m Methods) Digests(ctx context.Context, id streambed.StreamID, offset int64) (digests []uint64, err error) {
	err = m.backend.Read(ctx, id, func(v index.View, snapshot *index.Snapshot) (err error) {
		digests, err = snapshot.Digests(v, offset)
		return err
	})
	return digests, err
}
