package engine

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
)

// DeleteIf asks due under the stream's lock, so that no write comes between the answer and the deletion.
func (s backend) DeleteIf(ctx context.Context, id streambed.StreamID, due func(*index.Head) bool) error {
	info, err := s.Describe(ctx, id)
	if err == nil {
		err = s.withName(ctx, info.Name, func() (*group, error) {
			return s.submitTo(ctx, id, func(st *stream, tx *index.Tx) error {
				if due(&st.state.Head) {
					st.state.Delete(tx)
					st.state = nil
				}
				return nil
			})
		})
	}
	if core.IsCorrupt(err) {
		err = s.purge(ctx, id)
	}
	if err == nil {
		s.noteFreed(id, index.StreamSpan(id))
		s.compactor.Wake()
	}
	return err
}

// purge deletes a stream that is too damaged to load.
func (s *Store) purge(ctx context.Context, id streambed.StreamID) error {
	name, err := core.List(ctx, backend{s}, func(v index.View) (streambed.Name, error) { return index.NameOf(v, id) })
	if err != nil {
		return err
	}
	return s.withName(ctx, name, func() (*group, error) {
		st := s.streams.Get(id)
		defer st.Release()
		return s.submit(ctx, st, func(tx *index.Tx) error {
			err := index.Purge(tx, id)
			if err == nil {
				st.state = nil
			}
			return err
		})
	})
}
