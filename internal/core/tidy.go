package core

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/flow"
)

const (
	// TidyEvery paces the background pass, so that a stream truncated all the time is reclaimed in batches.
	TidyEvery = time.Second
	// tidyAtOnce is how many streams are tidied together, so that small ones share a sync.
	tidyAtOnce = 4
	// maxTidySteps bounds one stream's turn, so that a busy one does not starve the rest.
	maxTidySteps = 16
)

// A Tidier merges, reclaims, trims and expires a store's streams.
type Tidier struct {
	Backend Backend
	Log     *slog.Logger
	Now     func() time.Time
	// Untidy has room for one value, which wakes the loop.
	Untidy chan struct{}

	// The rest may be nil. Freed is told where records have been deleted, and AfterPass ends each pass of the loop.
	Freed     func(streambed.StreamID, index.Span)
	AfterPass func(context.Context) error
	// Claim says whether the loop is to do work that other processes can see too.
	Claim func(context.Context, index.Due) (bool, error)

	setbacks setbacks
}

// Wake has the loop look at the list again.
func (t *Tidier) Wake() {
	flow.Nudge(t.Untidy)
}

// Loop sleeps until the next stream is due, or until it is woken if none is.
func (t *Tidier) Loop(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-time.After(TidyEvery):
		case <-ctx.Done():
		}
		var due <-chan time.Time
		next := t.pass(ctx, t.Now(), t.Claim)
		if t.AfterPass != nil && t.report(ctx, streambed.StreamID{}, t.AfterPass(ctx)) {
			next = sooner(next, t.Now().Add(retryTidyAfter))
		}
		if !next.IsZero() {
			due = time.After(next.Sub(t.Now()))
		}
		select {
		case <-due:
		case <-t.Untidy:
		case <-ctx.Done():
		}
	}
}

// Settle does the work that is due, whoever has claimed it.
func (t *Tidier) Settle(ctx context.Context) {
	// Twice, since what a policy hides in one pass is reclaimed in the next.
	t.Pass(ctx, t.Now())
	t.Pass(ctx, t.Now())
}

// Pass does the work that is due by now, and returns when to look again, if ever.
func (t *Tidier) Pass(ctx context.Context, now time.Time) time.Time { return t.pass(ctx, now, nil) }

func (t *Tidier) pass(ctx context.Context, now time.Time, claim func(context.Context, index.Due) (bool, error)) (next time.Time) {
	for after := (index.Due{}); ; {
		listed, err := List(ctx, t.Backend, func(v index.View) ([]index.Due, error) { return index.Untidy(v, after, now) })
		if t.report(ctx, streambed.StreamID{}, err) {
			return now.Add(retryTidyAfter)
		} else if len(listed) == 0 {
			return next
		}
		var streams errgroup.Group
		streams.SetLimit(tidyAtOnce)
		for _, due := range listed {
			if at := t.setbacks.until(due.ID); at.After(now) || due.At.After(now) {
				next = sooner(next, later(at, due.At))
				continue
			}
			next = now
			streams.Go(func() (err error) {
				ours := claim == nil
				if !ours {
					ours, err = claim(ctx, due)
				}
				if ours {
					err = t.tidy(ctx, due.ID, now)
				}
				t.report(ctx, due.ID, err)
				return nil
			})
		}
		_ = streams.Wait() // Each has reported its own error.
		if after = listed[len(listed)-1]; after.At.After(now) {
			return next
		}
	}
}

func (t *Tidier) tidy(ctx context.Context, id streambed.StreamID, now time.Time) error {
	for range maxTidySteps {
		var plan *index.Plan
		var freed index.Span
		var frees, expired bool
		err := t.Backend.Read(ctx, id, func(v index.View, snapshot *index.Snapshot) (err error) {
			if expired = snapshot.Expired(now); expired {
				return nil
			}
			freed, frees = snapshot.Reclaims()
			plan, err = snapshot.PlanTidy(v, now)
			return err
		})
		if expired {
			return t.Backend.DeleteIf(ctx, id, func(h *index.Head) bool { return h.Expired(now) })
		}
		if err == nil {
			err = t.Backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
				st.Tidy(tx, plan)
				return nil
			})
		}
		if err == nil && frees && t.Freed != nil {
			t.Freed(id, freed)
		}
		if err != nil || !plan.More {
			return err
		}
	}
	return nil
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
