package lifecycle

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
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

// A reviewPass reviews once each stream that was due when it began.
type reviewPass struct {
	now time.Time
	// turns has one deadline for them all, so that any number of open streams delay a deletion no longer than that.
	turns context.Context
	taken map[streambed.StreamID]bool
}

// reviewDue reviews the streams of the namespaces that this process has clients for. The namespaces
// take turns, and a stream that cannot be reviewed holds up no other.
func (r *Reconciler) reviewDue() (failures error) {
	turns, cancel := context.WithTimeout(r.Context, reviewPatience)
	defer cancel()
	pass := &reviewPass{time.Now(), turns, map[streambed.StreamID]bool{}}
	for servers := r.Clients.Servers(); len(servers) > 0; servers = servers[1:] {
		found, err := r.reviewSome(pass, servers[0].With(temporal.Background))
		failures = errors.Join(failures, err)
		if found {
			servers = append(servers, servers[0])
		}
	}
	return failures
}

func (r *Reconciler) reviewSome(pass *reviewPass, s temporal.Server) (found bool, _ error) {
	req := protocol.DueRequest{Now: pass.now, Cluster: s.NamespaceID(r.Context)}
	// With no id it can answer for no owned stream.
	if req.Cluster != "" {
		req.Namespace = s.Namespace
	}
	due, err := r.Store.DueForReview(r.Context, req)
	if err != nil {
		return false, err
	}
	due = slices.DeleteFunc(due, func(id streambed.StreamID) bool { return pass.taken[id] })
	var reviews errgroup.Group
	reviews.SetLimit(reviewsAtOnce)
	for _, id := range due {
		pass.taken[id] = true
		reviews.Go(func() error { return flow.Ignore(r.review(pass.turns, s, id), streambed.ErrNotFound) })
	}
	return len(due) > 0, reviews.Wait()
}

func (r *Reconciler) review(turns context.Context, s temporal.Server, id streambed.StreamID) error {
	ctx := r.Context
	stream, err := r.Store.Describe(ctx, id)
	if err != nil {
		return err
	}
	review := protocol.Review{Generation: stream.Generation, Next: time.Now().Add(retryReview)}
	switch {
	case stream.Name.Owner == streambed.OwnerNone && stream.Listeners == 0:
		// Only its pins or its listeners bring a stream with no owner here.
		review.Next = time.Now().Add(pinReview)
	case stream.Name.Owner == streambed.OwnerNone:
		err = r.options.Audit(ctx, &stream)
	case stream.Name.Namespace != s.Namespace:
		// It is of format 1. This leaves it due, in its own namespace's list.
		review.Next = time.Time{}
	default:
		err = r.reviewOwned(turns, s, &stream, &review)
	}
	if err == nil && stream.OtherPins > 0 {
		err = r.forgetOrphanedPins(ctx, id, &review)
	}
	if err != nil && !isGone(err) {
		r.ReportFailure("reviewing a stream", id, err)
		if retry := time.Now().Add(retryReview); retry.Before(review.Next) {
			review.Next = retry
		}
	}
	return r.record(ctx, id, review)
}

func (r *Reconciler) reviewOwned(turns context.Context, s temporal.Server, stream *streambed.Info, review *protocol.Review) error {
	ctx, now := r.Context, time.Now()
	namespace := s.DescribeNamespace(ctx)
	if !answersFor(namespace, stream) {
		// It stays due, for a process that reaches its cluster.
		review.Next = time.Time{}
		return nil
	}
	next, ask := planReview(stream, namespace, now)
	review.Next = next
	if err := r.reviewRestart(ctx, s, stream, review); err != nil || !ask {
		return err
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
	return r.applyRetention(ctx, s, namespace, stream, gone && isExpired(stream, namespace, now), review)
}
