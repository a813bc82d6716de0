package engine

import (
	"context"

	"github.com/cespare/xxhash/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
)

// nameLocks is how many creations can share one sync.
const nameLocks = 256

// withName runs f inside the gate, alone among the calls on names with this ID.
// The lock is held until the group that f returns is durable, even if the caller
// gives up, so that whoever holds it finds only durable names in Pebble.
func (s *Store) withName(ctx context.Context, name streambed.Name, f func() (*group, error)) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.leave()
	l := s.names[xxhash.Sum64String(name.ID)%nameLocks]
	if err := l.acquire(ctx); err != nil {
		return err
	}
	var g *group
	err := context.Cause(s.healthy)
	if err == nil {
		g, err = f()
	}
	if waitErr := s.commits.wait(ctx, g); waitErr != nil {
		go func() {
			_ = s.commits.wait(context.Background(), g) // If it fails, so does the next holder.
			l.release()
		}()
		return waitErr
	}
	l.release()
	return err
}

func (s backend) Create(ctx context.Context, name streambed.Name, options streambed.CreateOptions) (id streambed.StreamID, err error) {
	err = s.withName(ctx, name, func() (_ *group, err error) {
		var op core.Operation
		if id, op, err = core.Resolve(s.view(streambed.StreamID{}), name, options); err != nil {
			return nil, err
		} else if op != nil {
			return s.submitTo(ctx, id, func(st *stream, tx *index.Tx) error { return op(st.state, tx) })
		}
		st := s.streams.Get(id)
		defer st.Release()
		return s.submit(ctx, st, func(tx *index.Tx) error {
			if full := s.Room(tx.Now, options.Entries); full != nil && len(options.Entries) > 0 {
				return full
			}
			st.state = index.Create(tx, id, name, options)
			st.loaded.Store(true)
			return nil
		})
	})
	return id, err
}

// submitTo is submit on a stream that exists, for a caller that holds its name's lock.
func (s *Store) submitTo(ctx context.Context, id streambed.StreamID, op func(*stream, *index.Tx) error) (*group, error) {
	st, err := s.acquire(ctx, id)
	if err != nil {
		return nil, err
	}
	defer st.Release()
	return s.submit(ctx, st, func(tx *index.Tx) error {
		if st.state == nil {
			return index.NotFound(id)
		}
		return op(st, tx)
	})
}

func (s backend) Lookup(ctx context.Context, name streambed.Name) (id streambed.StreamID, err error) {
	err = s.withName(ctx, name, func() (_ *group, err error) {
		id, err = index.Lookup(s.view(streambed.StreamID{}), name)
		return nil, err
	})
	return id, err
}
