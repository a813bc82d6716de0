package engine

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// tidyEvery paces the background pass, so that a stream truncated all the time is reclaimed in batches.
const tidyEvery = time.Second

// tidyAtOnce is how many streams are tidied together, so that small ones share a sync.
const tidyAtOnce = 4

func (s *Store) wakeTidy() {
	select {
	case s.untidy <- struct{}{}:
	default:
	}
}

// tidyLoop sleeps until the next stream is due, or for good if none is.
func (s *Store) tidyLoop() {
	for ctx := s.serving; ctx.Err() == nil; {
		select {
		case <-time.After(tidyEvery):
		case <-ctx.Done():
		}
		var due <-chan time.Time
		next := s.tidy(ctx, time.Now())
		if s.report(ctx, streambed.StreamID{}, s.giveBack(ctx)) {
			next = sooner(next, time.Now().Add(retryTidyAfter))
		}
		if !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-due:
		case <-s.untidy:
		case <-ctx.Done():
		}
	}
}

// tidy does the work that is due by now, and returns when to look again, if ever.
func (s *Store) tidy(ctx context.Context, now time.Time) (next time.Time) {
	for after := (index.Due{}); ; {
		listed, err := listDurable(ctx, s, func(v index.View) ([]index.Due, error) { return index.Untidy(v, after, now) })
		if s.report(ctx, streambed.StreamID{}, err) {
			return now.Add(retryTidyAfter)
		} else if len(listed) == 0 {
			return next
		}
		var streams errgroup.Group
		streams.SetLimit(tidyAtOnce)
		for _, after = range listed {
			id := after.ID
			if at := s.setbacks.until(id); at.After(now) || after.At.After(now) {
				next = sooner(next, later(at, after.At))
				continue
			}
			next = now
			streams.Go(func() error {
				s.report(ctx, id, s.tidyStream(ctx, id, now))
				return nil
			})
		}
		_ = streams.Wait() // Each has reported its own error.
		if after.At.After(now) {
			return next
		}
	}
}

// sooner returns the earlier time, where zero is never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// maxTidySteps bounds one stream's turn, so that a busy one does not starve the rest.
const maxTidySteps = 16

func (s *Store) tidyStream(ctx context.Context, id streambed.StreamID, now time.Time) error {
	for range maxTidySteps {
		var plan *index.Plan
		var freed index.Span
		var frees, expired bool
		err := s.read(ctx, id, func(v index.View, snapshot *index.Snapshot) (err error) {
			if expired = snapshot.Expired(now); expired {
				return nil
			}
			freed, frees = snapshot.Reclaims()
			plan, err = snapshot.PlanTidy(v, now)
			return err
		})
		if expired {
			return s.deleteIf(ctx, id, func(h *index.Head) bool { return h.Expired(now) })
		}
		if err == nil {
			err = s.write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
				st.Tidy(tx, plan)
				return nil
			})
		}
		if err == nil && frees {
			s.space.noteFreed(id, freed)
		}
		if err != nil || !plan.More {
			return err
		}
	}
	return nil
}

// Tidy does now the merging, reclaiming, trimming and expiring that the background pass has
// due. Programs need not call it; it is for tests.
func (s *Store) Tidy(ctx context.Context) error {
	// Twice, since what a policy hides in one pass is reclaimed in the next.
	s.tidy(ctx, time.Now())
	s.tidy(ctx, time.Now())
	err := s.giveBack(ctx)
	return cmp.Or(context.Cause(s.serving), ctx.Err(), err)
}
