package provider

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

const (
	// A stream that is open is reviewed four times in its namespace's retention, so that
	// its owner is seen to close before it is gone, and within these bounds.
	soonestReview = time.Second
	latestReview  = time.Hour
	// reviewsAtOnce bounds the calls that reviews make to Temporal.
	reviewsAtOnce = 8
)

// reviewLoop closes the streams whose owner closed unseen, and deletes those whose History is gone.
func (p *Provider) reviewLoop() {
	for flow.Pause(p.ctx, sweepEvery, nil) == nil {
		_ = p.persist(p.ctx, "reviewing streams", streambed.StreamID{}, func() error {
			for now := time.Now(); ; {
				due, err := p.store.DueForReview(p.ctx, now)
				if len(due) == 0 {
					return err
				}
				var reviews errgroup.Group
				reviews.SetLimit(reviewsAtOnce)
				for _, id := range due {
					reviews.Go(func() error { return flow.Ignore(p.review(p.ctx, id), streambed.ErrNotFound) })
				}
				if err := reviews.Wait(); err != nil {
					return err
				}
			}
		})
	}
}

func (p *Provider) review(ctx context.Context, id streambed.StreamID) error {
	info, err := p.store.Describe(ctx, id)
	if err != nil {
		return err
	}
	review := streambed.Review{Generation: info.Generation, Next: time.Now().Add(latestReview / 6)}
	// Only its listeners bring a stream with no owner here. An owned one with no client in its namespace is left for a process that has one.
	if info.Name.Owner == streambed.OwnerNone {
		if err := p.hub.Audit(ctx, &info); err != nil && ctx.Err() == nil {
			p.logger().Warn("streambed: checking a channel's listeners failed and will be retried", "Stream", id.String(), "Error", err)
		}
	} else if s, err := p.serverFor(info.Name.Namespace); err == nil {
		err = s.examine(ctx, &info, &review)
		if err != nil && !isNotFound(err) && !errors.Is(err, streambed.ErrNotFound) && ctx.Err() == nil {
			p.logger().Warn("streambed: reviewing a stream failed and will be retried", "Stream", id.String(), "Error", err)
		}
	}
	return p.store.Review(ctx, id, review)
}

func (s server) examine(ctx context.Context, stream *streambed.Info, review *streambed.Review) error {
	namespace, now := s.describeNamespace(ctx), time.Now()
	if namespace.id == "" || (stream.Cluster != "" && stream.Cluster != namespace.id) {
		return nil
	}
	every := min(max(namespace.retention/4, soonestReview), latestReview)
	review.Next = now.Add(every)
	expires := stream.ClosedAt.Add(namespace.retention)
	switch {
	case stream.Closed == "" && now.Sub(stream.Created) < every:
		return nil
	case stream.Closed != "" && stream.Cluster != "" && now.Before(expires):
		review.Next = expires
		return nil
	}
	seen, err := s.reconcile(ctx, stream)
	gone := isNotFound(err) || (err == nil && seen.unseen)
	switch {
	case err != nil && !gone:
		return err
	case stream.Cluster == "" && !gone:
		review.Cluster = namespace.id
		return nil
	case stream.Cluster == "":
		return nil
	}
	all, err := s.findGoneRuns(ctx, stream, namespace.retention, review)
	expired := stream.Closed != "" && gone && all && !now.Before(stream.ClosedAt.Add(namespace.retention))
	if err != nil || (!expired && len(review.Forget) == 0) {
		return err
	}
	// The same address can lead to another cluster since the namespace was last described.
	switch {
	case s.askNamespace(ctx).id != stream.Cluster:
		review.Forget = nil
	case expired && s.p.options.keep:
		review.Next = now.AddDate(0, 1, 0)
	case expired:
		return s.p.store.Delete(ctx, stream.ID)
	}
	return nil
}

// findGoneRuns lists for forgetting the ended runs whose History the server has deleted, and reports whether that is all of them.
func (s server) findGoneRuns(ctx context.Context, stream *streambed.Info, retention time.Duration, review *streambed.Review) (all bool, err error) {
	all = true
	for from := ""; ; {
		runs, err := s.p.store.Runs(ctx, stream.ID, from, 1000)
		if len(runs) == 0 {
			return all, err
		}
		for _, run := range runs {
			gone := time.Since(run.Ended) >= retention
			if gone {
				_, err := s.describe(ctx, &execution{WorkflowId: stream.Name.ID, RunId: run.ID})
				if gone = isNotFound(err); err != nil && !gone {
					return false, err
				}
			}
			if all, from = all && gone, run.ID+"\x00"; gone {
				review.Forget = append(review.Forget, run.ID)
			}
		}
	}
}
