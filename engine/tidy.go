package engine

import (
	"context"
	"errors"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// tidyEvery paces the background pass, so that a stream truncated all the time is reclaimed in batches.
const tidyEvery = time.Second

func (s *Store) wakeTidy() {
	select {
	case s.untidy <- struct{}{}:
	default:
	}
}

// tidyLoop sleeps for good when no stream is untidy.
func (s *Store) tidyLoop() {
	for ctx := s.serving; ctx.Err() == nil; {
		select {
		case <-time.After(tidyEvery):
		case <-ctx.Done():
		}
		if !s.tidy(ctx, time.Now()) {
			select {
			case <-s.untidy:
			case <-ctx.Done():
			}
		}
	}
}

// tidy does the work that can be done now, and reports whether there may be more later.
func (s *Store) tidy(ctx context.Context, now time.Time) (more bool) {
	var after streambed.StreamID
	for {
		ids, err := listDurable(ctx, s, func(v index.View) ([]streambed.StreamID, error) { return index.Untidy(v, after) })
		if len(ids) == 0 {
			return more || s.report(ctx, err)
		}
		for _, after = range ids {
			s.report(ctx, s.tidyStream(ctx, after, now))
		}
		more = true
	}
}

func (s *Store) report(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil || errors.Is(err, streambed.ErrNotFound) {
		return false
	}
	s.log.Error("streambed: merging or reclaiming failed", "error", err)
	return true
}

// maxTidySteps bounds one stream's turn, so that a busy one does not starve the rest.
const maxTidySteps = 16

func (s *Store) tidyStream(ctx context.Context, id streambed.StreamID, now time.Time) error {
	for step := range maxTidySteps {
		var plan *index.Plan
		err := s.read(ctx, id, func(v index.View, snapshot *index.Snapshot) (err error) {
			plan, err = snapshot.PlanTidy(v, now, step == 0)
			return err
		})
		if plan == nil || err != nil {
			return err
		}
		err = s.write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
			st.Tidy(tx, plan)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
