package engine

import (
	"context"
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// Delete implements [streambed.Store].
func (s *Store) Delete(ctx context.Context, id streambed.StreamID) error {
	return s.deleteIf(ctx, id, func(*index.Head) bool { return true })
}

// deleteIf asks due under the stream's lock, so that no write comes between the answer and the deletion.
func (s *Store) deleteIf(ctx context.Context, id streambed.StreamID, due func(*index.Head) bool) error {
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
	if isCorrupt(err) {
		err = s.purge(ctx, id)
	}
	if err == nil {
		s.space.noteFreed(id, index.StreamSpan(id))
		s.wakeTidy()
	} else if errors.Is(err, streambed.ErrNotFound) {
		return nil
	}
	return err
}

// purge deletes a stream that is too damaged to load.
func (s *Store) purge(ctx context.Context, id streambed.StreamID) error {
	name, err := listDurable(ctx, s, func(v index.View) (streambed.Name, error) { return index.NameOf(v, id) })
	if err != nil {
		return err
	}
	return s.withName(ctx, name, func() (*group, error) {
		st := s.streams.get(id)
		defer st.release()
		return s.submit(ctx, st, func(tx *index.Tx) error {
			err := index.Purge(tx, id)
			if err == nil {
				st.state = nil
			}
			return err
		})
	})
}
