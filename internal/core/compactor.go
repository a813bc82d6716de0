package core

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/flow"
)

const (
	// CompactEvery paces the background pass, so that a stream truncated all the time is reclaimed in batches.
	CompactEvery = time.Second
	// streamsAtOnce is how many streams are compacted together, so that small ones share a sync.
	streamsAtOnce = 4
	// maxSteps bounds the work on one stream in a pass, so that a busy one does not starve the rest.
	maxSteps = 16
)

// A Compactor merges, indexes, reclaims, trims and expires a store's streams.
type Compactor struct {
	Backend Backend
	Log     *slog.Logger
	Now     func() time.Time
	// Wakeups has room for one value, which wakes the loop.
	Wakeups chan struct{}

	// The rest may be nil. Freed is told where records have been deleted, and AfterPass ends each pass of the loop.
	Freed     func(streambed.StreamID, index.Span)
	AfterPass func(context.Context) error
	// Claim says whether the loop is to do work that other processes can see too.
	Claim func(context.Context, index.Due) (bool, error)

	backoffs backoffs
}

// Wake has the loop look at the list again.
func (c *Compactor) Wake() {
	flow.Nudge(c.Wakeups)
}

// Loop sleeps until the next stream is due, or until it is woken if none is.
func (c *Compactor) Loop(ctx context.Context) {
	var upgrading sync.WaitGroup
	upgrading.Go(func() { c.upgradeLoop(ctx) })
	defer upgrading.Wait()
	for ctx.Err() == nil {
		select {
		case <-time.After(CompactEvery):
		case <-ctx.Done():
		}
		var due <-chan time.Time
		next := c.pass(ctx, c.Now(), c.Claim)
		if c.AfterPass != nil && c.report(ctx, streambed.StreamID{}, c.AfterPass(ctx)) {
			next = sooner(next, c.Now().Add(firstBackoff))
		}
		if !next.IsZero() {
			due = time.After(next.Sub(c.Now()))
		}
		select {
		case <-due:
		case <-c.Wakeups:
		case <-ctx.Done():
		}
	}
}

// Settle does the work that is due, whoever has claimed it.
func (c *Compactor) Settle(ctx context.Context) {
	// Twice, since what a policy hides in one pass is reclaimed in the next.
	c.Pass(ctx, c.Now())
	c.Pass(ctx, c.Now())
}

// Pass does the work that is due by now, and returns when to look again, if ever.
func (c *Compactor) Pass(ctx context.Context, now time.Time) time.Time { return c.pass(ctx, now, nil) }

func (c *Compactor) pass(ctx context.Context, now time.Time, claim func(context.Context, index.Due) (bool, error)) (next time.Time) {
	for after := (index.Due{}); ; {
		listed, err := List(ctx, c.Backend, func(v index.View) ([]index.Due, error) { return index.Compactions(v, after, now) })
		if c.report(ctx, streambed.StreamID{}, err) {
			return now.Add(firstBackoff)
		} else if len(listed) == 0 {
			return next
		}
		var streams errgroup.Group
		streams.SetLimit(streamsAtOnce)
		for _, due := range listed {
			if at := c.backoffs.until(due.ID); at.After(now) || due.At.After(now) {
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
					err = c.compact(ctx, due.ID, now)
				}
				c.report(ctx, due.ID, err)
				return nil
			})
		}
		_ = streams.Wait() // Each has reported its own error.
		after = listed[len(listed)-1]
		if after.At.After(now) {
			return next
		}
	}
}

func (c *Compactor) compact(ctx context.Context, id streambed.StreamID, now time.Time) error {
	for range maxSteps {
		var plan *index.Plan
		var freed index.Span
		var frees, forgets, expired bool
		err := c.Backend.Read(ctx, id, func(v index.View, snapshot *index.Snapshot) (err error) {
			expired = snapshot.Expired(now)
			if expired {
				return nil
			}
			freed, frees = snapshot.Reclaims()
			forgets = snapshot.ForgetsProducers(now)
			plan, err = snapshot.PlanCompaction(v, now)
			return err
		})
		if expired {
			return c.Backend.DeleteIf(ctx, id, func(h *index.Head) bool { return h.Expired(now) })
		}
		if err == nil {
			err = c.Backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
				st.Compact(tx, plan)
				return nil
			})
		}
		if err == nil && frees && c.Freed != nil {
			c.Freed(id, freed)
		}
		if err == nil && forgets {
			err = c.Backend.Write(ctx, id, (*index.Stream).ForgetProducers)
		}
		if err != nil || (!plan.More && !forgets) {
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
