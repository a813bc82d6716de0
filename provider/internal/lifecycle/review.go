package lifecycle

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

const (
	reviewEvery   = 5 * time.Second
	reviewsAtOnce = 8
	// reviewPatience is how long the review of an open stream waits for an idle turn before it is put off.
	reviewPatience = 5 * time.Second
)

// reviewLoop closes the streams whose owner closed unseen, and deletes those whose History is gone.
func (r *Reconciler) reviewLoop() {
	for flow.Pause(r.Context, reviewEvery, nil) == nil {
		_ = r.Retry(r.Context, "reviewing streams", streambed.StreamID{}, r.reviewDue)
	}
}

func (r *Reconciler) reviewDue() error {
	for now := time.Now(); ; {
		due, err := r.Store.DueForReview(r.Context, now)
		if len(due) == 0 {
			return err
		}
		// One deadline for them all, so that any number of open streams delay a deletion no longer than this.
		turns, cancel := context.WithDeadline(r.Context, now.Add(reviewPatience))
		var reviews errgroup.Group
		reviews.SetLimit(reviewsAtOnce)
		for _, id := range due {
			reviews.Go(func() error { return flow.Ignore(r.review(turns, id), streambed.ErrNotFound) })
		}
		err = reviews.Wait()
		cancel()
		if err != nil {
			return err
		}
	}
}

func (r *Reconciler) review(turns context.Context, id streambed.StreamID) error {
	ctx := r.Context
	stream, err := r.Store.Describe(ctx, id)
	if err != nil {
		return err
	}
	review := protocol.Review{Generation: stream.Generation, Next: time.Now().Add(retryReview)}
	if stream.Name.Owner == streambed.OwnerNone {
		// Only its listeners bring a stream with no owner here.
		err = r.options.Audit(ctx, &stream)
	} else if s, noClient := r.Clients.ServerIn(stream.Name.Namespace); noClient == nil {
		err = r.reviewOwned(turns, s.With(temporal.Background), &stream, &review)
	}
	if err != nil && !temporal.IsNotFound(err) && !errors.Is(err, streambed.ErrNotFound) {
		r.ReportFailure("reviewing a stream", id, err)
	}
	return r.Store.Review(ctx, id, review)
}

func (r *Reconciler) reviewOwned(turns context.Context, s temporal.Server, stream *streambed.Info, review *protocol.Review) error {
	ctx, now := r.Context, time.Now()
	namespace := s.DescribeNamespace(ctx)
	next, ask := planReview(stream, namespace, now)
	review.Next = next
	if !ask {
		return nil
	}
	if stream.Closed == "" && r.Clients.Budget.AwaitIdleTurn(turns) != nil {
		// Streams that fell due together are spread out, so that the next turns are not wasted.
		review.Next = now.Add(soonestReview + rand.N(next.Sub(now)))
		return nil
	}
	owner, err := r.Reconcile(ctx, s, stream)
	gone := temporal.IsNotFound(err) || (err == nil && owner.gone)
	if err != nil && !gone {
		return err
	}
	if stream.Cluster == "" {
		if !gone {
			review.Cluster = namespace.ID
		}
		return nil
	}
	allGone, err := r.findGoneRuns(ctx, s, stream, namespace.Retention, review)
	expired := gone && allGone && isExpired(stream, namespace.Retention, now)
	if err != nil || (!expired && len(review.Forget) == 0) {
		return err
	}
	// The same address can lead to another cluster since the namespace was last described.
	switch {
	case s.DescribeNamespaceNow(ctx).ID != stream.Cluster:
		review.Forget = nil
	case expired && r.options.KeepStreams:
		review.Next = now.AddDate(0, 1, 0)
	case expired:
		return r.Store.Delete(ctx, stream.ID)
	}
	return nil
}

// findGoneRuns lists for forgetting the ended runs whose History the server has deleted, and reports whether that is all of them.
func (r *Reconciler) findGoneRuns(ctx context.Context, s temporal.Server, stream *streambed.Info, retention time.Duration, review *protocol.Review) (all bool, _ error) {
	all = true
	for from := ""; ; {
		runs, err := r.Store.Runs(ctx, stream.ID, from, 1000)
		if len(runs) == 0 {
			return all, err
		}
		for _, run := range runs {
			gone := time.Since(run.Ended) >= retention
			if gone {
				if gone, err = s.IsGone(ctx, temporal.Run{Workflow: stream.Name.ID, ID: run.ID}); err != nil {
					return false, err
				}
			}
			if gone {
				review.Forget = append(review.Forget, run.ID)
			}
			all, from = all && gone, run.ID+"\x00"
		}
	}
}
