package engine

import (
	"cmp"
	"context"
	"errors"
)

// Tidy does now the merging, reclaiming, trimming and expiring that the background pass has
// due. Programs need not call it; it is for tests.
func (s *Store) Tidy(ctx context.Context) error {
	s.compactor.Settle(ctx)
	err := errors.Join(s.longRunning(ctx, s.removeFiles), s.compactDeleted(ctx))
	return cmp.Or(context.Cause(s.serving), ctx.Err(), err)
}
