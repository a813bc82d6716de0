package engine

import (
	"context"
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
)

func (s backend) Read(ctx context.Context, id streambed.StreamID, f core.ReadFunc) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.leave()
	st, err := s.acquire(ctx, id)
	if err != nil {
		return err
	}
	defer st.Release()
	return s.readSnapshot(ctx, st, f)
}

// readSnapshot runs f on the stream's snapshot, inside the gate.
func (s *Store) readSnapshot(ctx context.Context, st *stream, f core.ReadFunc) error {
	var damage error
	for base := int64(-1); ; {
		snapshot := st.Snapshot()
		if snapshot == nil {
			return index.NotFound(st.id)
		}
		if snapshot.Base == base {
			return damage
		}
		damage, base = f(readerView{st}, snapshot), snapshot.Base
		core.Recycle(snapshot)
		if damage == nil || !core.IsCorrupt(damage) {
			return damage
		}
		// Records can be missing because a reclaim or a delete overtook the snapshot.
		// Once the writes so far are visible, the next snapshot tells.
		g, err := s.submit(ctx, st, func(*index.Tx) error { return nil })
		if err = errors.Join(err, s.commits.wait(ctx, g)); err != nil {
			return err
		}
	}
}

// Watch calls next outside the gate.
func (s backend) Watch(ctx context.Context, id streambed.StreamID, f core.ReadFunc, next func() (goOn, again bool)) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	st, err := s.acquire(ctx, id)
	s.leave()
	if err != nil {
		return err
	}
	defer st.Release()
	return st.Watch(ctx, s.serving, &s.tails, func(ctx context.Context) error {
		if err := s.enter(ctx); err != nil {
			return err
		}
		defer s.leave()
		return s.readSnapshot(ctx, st, f)
	}, next)
}

// List reads keys that belong to no one stream, and returns once all that it can have seen is durable.
func (s backend) List(ctx context.Context, list func(index.View) error) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.leave()
	if err := list(s.view(streambed.StreamID{})); err != nil {
		return err
	}
	return s.commits.wait(ctx, s.commits.syncing.Load())
}

func (s backend) Survey(ctx context.Context, id streambed.StreamID, f func(index.View) error) error {
	return s.longRunning(ctx, func(ctx context.Context) error { return f(cancellable{s.view(id), ctx}) })
}
