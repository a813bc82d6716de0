package engine

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// Inspect implements [streambed.Store].
func (s *Store) Inspect(ctx context.Context, req streambed.InspectRequest) (in streambed.Inspection, err error) {
	// Only the writer's half knows the producers that have written since the checkpoint.
	err = s.write(ctx, req.Stream, func(st *index.Stream, tx *index.Tx) (err error) {
		in, err = st.Inspect(tx.View)
		return err
	})
	if err == nil && req.Contents {
		err = s.lengthy(ctx, func(ctx context.Context) (err error) {
			in.Contents, err = index.Contents(cancellable{view{s.db, req.Stream}, ctx}, &in.Info)
			return err
		})
	}
	return durable(in, err)
}
