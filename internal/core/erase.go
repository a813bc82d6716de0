package core

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/internal/flow"
)

// erasuresAtOnce is how many streams are erased together, so that they share a sync.
const erasuresAtOnce = 32

// Erase implements [streambed.Store].
func (m Methods) Erase(ctx context.Context, req streambed.EraseRequest) (result streambed.EraseResult, err error) {
	if err := req.Validate(); err != nil {
		return result, err
	}
	// Twice, for a stream that was adopted during the first pass, or a channel that was linked ahead of its tombstone.
	for range 2 {
		found, err := m.eraseSelected(ctx, req)
		if err != nil {
			return streambed.EraseResult{}, err
		}
		result.Streams += found
	}
	// Even if nothing was found: an earlier call may have been cut short, or the stream plainly deleted.
	result.Scrubbed, err = m.backend.Scrub(ctx)
	return durable(result, err)
}

func (m Methods) eraseSelected(ctx context.Context, req streambed.EraseRequest) (found int, _ error) {
	erasures, ctx := errgroup.WithContext(ctx)
	erasures.SetLimit(erasuresAtOnce)
	for info, err := range catalog.Erasable(ctx, m, req) {
		found++
		erasures.Go(func() error {
			if err != nil {
				return err
			}
			return flow.Ignore(m.erase(ctx, &info), streambed.ErrNotFound)
		})
	}
	return found, erasures.Wait()
}

func (m Methods) erase(ctx context.Context, info *streambed.Info) error {
	if !index.LeavesTombstone(info.Name) || catalog.IsDamaged(info) {
		return m.backend.DeleteIf(ctx, info.ID, func(h *index.Head) bool { return h.Erased() == nil && !index.LeavesTombstone(h.Name) })
	}
	return m.backend.Write(ctx, info.ID, func(st *index.Stream, tx *index.Tx) error {
		st.Erase(tx)
		return nil
	})
}

// closeTombstone takes the error of an attempt to close a stream, and closes the stream's tombstone if that is the cause.
func (m Methods) closeTombstone(ctx context.Context, id streambed.StreamID, refusal error) error {
	if !errors.Is(refusal, streambed.ErrErased) {
		return refusal
	}
	err := m.backend.Backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
		st.CloseTombstone(tx)
		return nil
	})
	if err != nil {
		return err
	}
	return streambed.ErrErased
}

// A liveBackend runs no rule on a tombstone.
type liveBackend struct{ Backend }

func (b liveBackend) Write(ctx context.Context, id streambed.StreamID, op Operation) error {
	return b.Backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
		if err := st.Head.Erased(); err != nil {
			return err
		}
		return op(st, tx)
	})
}

func (b liveBackend) Read(ctx context.Context, id streambed.StreamID, f ReadFunc) error {
	return b.Backend.Read(ctx, id, unlessErased(f))
}

func (b liveBackend) Watch(ctx context.Context, id streambed.StreamID, f ReadFunc, next func() (goOn, again bool)) error {
	return b.Backend.Watch(ctx, id, unlessErased(f), next)
}

func unlessErased(f ReadFunc) ReadFunc {
	return func(v index.View, snapshot *index.Snapshot) error {
		if err := snapshot.Erased(); err != nil {
			return err
		}
		return f(v, snapshot)
	}
}
