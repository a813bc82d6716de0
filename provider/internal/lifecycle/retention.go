package lifecycle

import (
	"context"
	"slices"
	"time"

	"github.com/streambed/streambed"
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
	// Another workflow's History can outlast the owner's. Then a later review deletes the stream.
	case expired && stream.OtherPins == 0:
		return r.delete(ctx, stream.ID, forget)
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
