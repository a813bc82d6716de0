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
	_, err = s.readSnapshot(ctx, st, f)
	return err
}

// readSnapshot runs f on the stream's snapshot, inside the gate. It returns a channel that is closed when that is out of date.
func (s *Store) readSnapshot(ctx context.Context, st *stream, f core.ReadFunc) (moved <-chan struct{}, _ error) {
	for {
		v := st.Version()
		if v == nil {
			return nil, index.NotFound(st.id)
		}
		err := f(readerView{st}, &v.Snapshot)
		if err == nil || !core.IsCorrupt(err) {
			return v.Moved, err
		}
		// Records can be missing because a reclaim or a delete overtook the snapshot.
		// Once the writes so far are visible, the next snapshot tells.
		g, waitErr := s.submit(ctx, st, func(*index.Tx) error { return nil })
		if waitErr = errors.Join(waitErr, s.commits.wait(ctx, g)); waitErr != nil {
			return nil, waitErr
		}
		if now := st.Version(); now != nil && now.Base == v.Base {
			return nil, err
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
	return st.Watch(ctx, s.serving, &s.tails, func(ctx context.Context) (<-chan struct{}, error) {
		if err := s.enter(ctx); err != nil {
			return nil, err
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
