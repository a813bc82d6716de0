package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A run that reads another stream has a pin there. That stream knows nothing of the run's life, so the
// reading is listed as work on the run's own. A verdict then ends the pin, and forgetting the run removes it.

// pinReview is the wait between the reviews of a standalone stream that runs have pinned.
const pinReview = 24 * time.Hour

func readingOf(run string) string { return run + "/reads" }

// ListReader lists a run as reading another stream, and returns the cursors there that its chain has handed on.
func ListReader(ctx context.Context, store protocol.Store, run temporal.Run, home, other streambed.StreamID) ([]protocol.Carried, error) {
	work := protocol.Work{Producer: readingOf(run.ID), Workflow: run.Workflow, Run: run.ID, Target: other, Reads: true}
	if err := store.AddWork(ctx, home, work); err != nil {
		return nil, err
	}
	return store.ListCarried(ctx, protocol.CarriedRequest{Stream: home, Other: other})
}

// EndOfReading returns the verdict that a run has stopped reading another stream.
func EndOfReading(run string, other streambed.StreamID) protocol.Verdict {
	return protocol.Verdict{Producer: readingOf(run), Target: other, Reader: run}
}

// FindStandalone does not find a stream that has been deleted, and is only kept for the Histories that have read it.
func FindStandalone(ctx context.Context, store streambed.Store, name streambed.Name) (streambed.Info, error) {
	stream, err := store.Lookup(ctx, name)
	if at := stream.Expiry.At; !at.IsZero() && !at.After(time.Now()) {
		return streambed.Info{}, fmt.Errorf("%w: %s", streambed.ErrNotFound, name)
	}
	return stream, err
}

// forgetOrphanedPins has a review forget the runs whose own stream an operator has removed. Nothing else would.
func (r *Reconciler) forgetOrphanedPins(ctx context.Context, id streambed.StreamID, review *protocol.Review) error {
	inspection, err := r.Store.Inspect(ctx, streambed.InspectRequest{Stream: id})
	if err != nil {
		return err
	}
	for _, pin := range inspection.Pins {
		if pin.Home == (streambed.StreamID{}) {
			continue
		}
		if _, err := r.Store.Describe(ctx, pin.Home); errors.Is(err, streambed.ErrNotFound) {
			review.Forget = append(review.Forget, pin.Run)
		} else if err != nil {
			return err
		}
	}
	return nil
}
