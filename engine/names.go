package engine

import (
	"context"
	"errors"

	"github.com/cespare/xxhash/v2"
	"github.com/google/uuid"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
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

// Create implements [streambed.Store].
func (s *Store) Create(ctx context.Context, name streambed.Name, options streambed.CreateOptions) (streambed.Info, error) {
	if err := options.Validate(name); err != nil {
		return streambed.Info{}, err
	}
	for {
		var id streambed.StreamID
		err := s.withName(ctx, name, func() (g *group, err error) {
			id, g, err = s.create(ctx, name, options)
			return g, err
		})
		if err != nil {
			return streambed.Info{}, err
		}
		// Deleted at once by someone else, the stream is made again.
		if info, err := s.Describe(ctx, id); !errors.Is(err, streambed.ErrNotFound) {
			return info, err
		}
	}
}

func (s *Store) create(ctx context.Context, name streambed.Name, options streambed.CreateOptions) (streambed.StreamID, *group, error) {
	names := view{db: s.db}
	id, err := index.Lookup(names, name)
	if !errors.Is(err, streambed.ErrNotFound) {
		if err == nil {
			_, err = s.submitTo(ctx, id, func(st *stream, _ *index.Tx) error { return st.state.Recreate(options) })
		}
		return id, nil, err
	}
	if name.Run != "" {
		early := name
		early.Run = ""
		if id, err = index.Lookup(names, early); err == nil {
			g, err := s.submitTo(ctx, id, func(st *stream, tx *index.Tx) error {
				st.state.Adopt(tx, name.Run, options)
				return nil
			})
			return id, g, err
		} else if !errors.Is(err, streambed.ErrNotFound) {
			return id, nil, err
		}
	}
	// Ids in order of time keep the streams in use together on disk, so that compactions leave old ones alone.
	fresh, err := uuid.NewV7()
	if err != nil {
		return id, nil, err
	}
	st := s.streams.get(streambed.StreamID(fresh))
	defer st.release()
	g, err := s.submit(ctx, st, func(tx *index.Tx) error {
		if len(options.Entries) > 0 {
			if full := s.space.take(tx.Now, options.Entries); full != nil {
				return s.refuse(full, true, nil)
			}
		}
		st.state = index.Create(tx, st.id, name, options)
		st.loaded.Store(true)
		return nil
	})
	return st.id, g, err
}

// submitTo is submit on a stream that exists, for a caller that holds its name's lock.
func (s *Store) submitTo(ctx context.Context, id streambed.StreamID, op func(*stream, *index.Tx) error) (*group, error) {
	st, err := s.acquire(ctx, id)
	if err != nil {
		return nil, err
	}
	defer st.release()
	return s.submit(ctx, st, func(tx *index.Tx) error {
		if st.state == nil {
			return index.NotFound(id)
		}
		return op(st, tx)
	})
}

// Lookup implements [streambed.Store].
func (s *Store) Lookup(ctx context.Context, name streambed.Name) (streambed.Info, error) {
	var id streambed.StreamID
	err := s.withName(ctx, name, func() (_ *group, err error) {
		id, err = index.Lookup(view{db: s.db}, name)
		return nil, err
	})
	if err != nil {
		return streambed.Info{}, err
	}
	return s.Describe(ctx, id)
}

// List implements [streambed.Store]. A stream whose state is damaged has only its ID and Name.
func (s *Store) List(ctx context.Context, req streambed.ListRequest) (infos []streambed.Info, err error) {
	for len(infos) == 0 {
		listed, err := listDurable(ctx, s, func(v index.View) ([]index.Listed, error) { return index.List(v, req) })
		if err != nil || len(listed) == 0 {
			return nil, err
		}
		for _, entry := range listed {
			// A stream deleted or adopted since the scan is left out.
			switch info, err := s.Describe(ctx, entry.ID); {
			case err == nil && info.Name == entry.Name:
				infos = append(infos, info)
			case isCorrupt(err):
				// Listed all the same, so that it can be found and deleted.
				infos = append(infos, streambed.Info{ID: entry.ID, Name: entry.Name})
			case err != nil && !errors.Is(err, streambed.ErrNotFound):
				return nil, err
			}
		}
		req.After = &listed[len(listed)-1].Name
	}
	return infos, nil
}

// listDurable reads keys that belong to no one stream, and returns once all that it can have seen is durable.
func listDurable[T any](ctx context.Context, s *Store, list func(index.View) (T, error)) (none T, _ error) {
	if err := s.enter(ctx); err != nil {
		return none, err
	}
	defer s.leave()
	listed, err := list(view{db: s.db})
	if err == nil {
		err = s.commits.wait(ctx, s.commits.syncing.Load())
	}
	return durable(listed, err)
}
