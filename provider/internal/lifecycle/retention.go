package lifecycle

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// applyRetention lists for forgetting the runs whose History is gone. With expired, which says that the
// owner is gone and the stream has waited long enough, it deletes the stream if that is all of them.
func (r *Reconciler) applyRetention(ctx context.Context, s temporal.Server, namespace temporal.Namespace, stream *streambed.Info, expired bool, review *protocol.Review) error {
	runs, err := r.endedRuns(ctx, stream, expired)
	if err != nil {
		return err
	}
	archive := archive{reconciler: r, server: s, namespace: namespace, stream: stream}
	var forget []string
	live := false
	for _, run := range runs {
		if !expired && time.Since(run.Ended) < namespace.Retention {
			continue
		}
		switch fate, err := archive.fateOf(ctx, run); {
		case err != nil:
			return err
		case fate == historyLive:
			live = true
		case fate == historyGone:
			forget = append(forget, run.ID)
		}
	}
	if expired && !live && archive.keepsFor > 0 {
		review.Next = time.Now().Add(archive.keepsFor)
	}
	expired = expired && len(forget) == len(runs)
	if !expired && len(forget) == 0 {
		return nil
	}
	// The same address can lead to another cluster since the namespace was last described.
	if s.DescribeNamespaceNow(ctx) != namespace {
		review.Next = time.Now()
		return nil
	}
	review.Forget = forget
	switch {
	case expired && r.options.KeepStreams:
		review.Next = time.Now().Add(keptReview)
	case expired:
		return r.delete(ctx, stream.ID)
	}
	return nil
}

// endedRuns returns the store's records of them. With first it adds a chain's first run, which may have none.
func (r *Reconciler) endedRuns(ctx context.Context, stream *streambed.Info, first bool) (all []protocol.Run, _ error) {
	for from := ""; ; {
		page, err := r.Store.Runs(ctx, stream.ID, from, 1000)
		if err != nil {
			return nil, err
		}
		if len(page) == 0 {
			break
		}
		all, from = append(all, page...), page[len(page)-1].ID+"\x00"
	}
	name := stream.Name
	if first && name.Owner == streambed.OwnerWorkflow && !slices.ContainsFunc(all, func(run protocol.Run) bool { return run.ID == name.Run }) {
		all = append(all, protocol.Run{ID: name.Run, Ended: stream.ClosedAt})
	}
	return all, nil
}

// record stores a review. The runs that this forgets are then forgotten wherever else their activities wrote.
func (r *Reconciler) record(ctx context.Context, id streambed.StreamID, review protocol.Review) error {
	if len(review.Forget) == 0 {
		return r.Store.Review(ctx, id, review)
	}
	targets, err := r.targetsByRun(ctx, id)
	if err != nil {
		return err
	}
	if err := r.Store.Review(ctx, id, review); err != nil {
		return err
	}
	for _, run := range review.Forget {
		if len(targets[run]) == 0 {
			continue
		}
		// The store keeps a run while a reset could still undo its work.
		kept, err := EndedRun(ctx, r.Store, id, run)
		if kept == nil && err == nil {
			err = r.forgetIn(ctx, targets[run], run)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// delete deletes a stream, and the state that its owner's activities have in others.
func (r *Reconciler) delete(ctx context.Context, id streambed.StreamID) error {
	targets, err := r.targetsByRun(ctx, id)
	if err != nil {
		return err
	}
	for run, streams := range targets {
		if err := r.forgetIn(ctx, streams, run); err != nil {
			return err
		}
	}
	return r.Store.Delete(ctx, id)
}

type streamSet map[streambed.StreamID]bool

// targetsByRun returns the other streams that the activities listed on a home have written to.
func (r *Reconciler) targetsByRun(ctx context.Context, home streambed.StreamID) (map[string]streamSet, error) {
	listed, err := r.listWork(ctx, protocol.WorkRequest{Stream: home, All: true})
	targets := map[string]streamSet{}
	for _, work := range listed {
		// A standalone activity's work names no run, but its producer's id starts with its own.
		run, _, ok := strings.Cut(work.Producer, "/")
		if !ok || work.Target == (streambed.StreamID{}) {
			continue
		}
		if targets[run] == nil {
			targets[run] = streamSet{}
		}
		targets[run][work.Target] = true
	}
	return targets, err
}

func (r *Reconciler) forgetIn(ctx context.Context, streams streamSet, run string) error {
	// No stream has this generation, so the time of its own review stays.
	review := protocol.Review{Generation: -1, Forget: []string{run}}
	for id := range streams {
		if err := flow.Ignore(r.Store.Review(ctx, id, review), streambed.ErrNotFound); err != nil {
			return err
		}
	}
	return nil
}
