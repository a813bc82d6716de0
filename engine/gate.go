package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/streambed/streambed"
)

// fail stops the store for good. Carrying on is not safe: after a failed sync, what is on disk is unknown.
func (s *Store) fail(cause error) {
	if s.healthy.Err() == nil {
		s.log.Error("streambed: the store has stopped after a disk error; reopen it", "error", cause)
		s.stopHealthy(fmt.Errorf("%w; reopen it: %w", streambed.ErrStoreFailed, cause))
	}
}

// enter admits one call, which ends with leave. It is not nested, nor held while waiting for records.
func (s *Store) enter(ctx context.Context) error {
	// Checked before the gate too, which stays locked if Close is stuck.
	if err := cmp.Or(context.Cause(s.serving), ctx.Err()); err != nil {
		return err
	}
	s.gate.RLock()
	if err := context.Cause(s.serving); err != nil {
		s.gate.RUnlock()
		return err
	}
	return nil
}

func (s *Store) leave() { s.gate.RUnlock() }

// longRunning runs f inside the gate, with a context that Close and failure end too.
func (s *Store) longRunning(ctx context.Context, f func(context.Context) error) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.leave()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.serving, cancel)()
	if err := f(ctx); err != nil {
		return cmp.Or(context.Cause(s.serving), err)
	}
	return context.Cause(s.healthy)
}

// interruptibly returns when ctx ends even if f has not. It is for Pebble's calls that start a new
// log, which wait for a full disk whatever their context. It is called inside the gate, and f stays there.
func (s *Store) interruptibly(ctx context.Context, f func() error) error {
	// This fails only if Close is waiting for the gate, and to wait for it here would deadlock.
	if !s.gate.TryRLock() {
		return context.Cause(s.serving)
	}
	done := make(chan error, 1)
	go func() {
		defer s.leave()
		done <- f()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
