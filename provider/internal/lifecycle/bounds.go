package lifecycle

import (
	"context"
	"fmt"
	"math"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// Unbounded is the end of a run that is open.
const Unbounded = math.MaxInt64

// RunBounds returns the offsets that were written during one run of a stream's chain.
func (r *Reconciler) RunBounds(ctx context.Context, client *temporal.Client, stream *streambed.Info, run string) (protocol.Range, error) {
	if ended, err := EndedRun(ctx, r.Store, stream.ID, run); ended != nil || err != nil {
		return rangeOf(ended), err
	}
	s, err := r.Clients.ServerOf(client)
	if err != nil {
		return protocol.Range{}, err
	}
	// The stream is described before the run's record is looked for. If there is none then, there was none before.
	now := *stream
	if err := r.describe(ctx, &now); err != nil {
		return protocol.Range{}, err
	}
	owner, err := r.Reconcile(ctx, s, &now)
	if temporal.IsNotFound(err) {
		err = fmt.Errorf("%w: Temporal no longer has run %s of %s", streambed.ErrNotFound, run, stream.Name)
	}
	if err != nil {
		return protocol.Range{}, err
	}
	switch ended, err := EndedRun(ctx, r.Store, stream.ID, run); {
	case ended != nil || err != nil:
		return rangeOf(ended), err
	case owner.Run == run && owner.Outcome == "":
		return protocol.Range{From: now.RunFrom, To: Unbounded}, nil
	case run == now.Name.Run && now.Run == "" && now.RunFrom == 0:
		// The first run has no record if it was the only one and no task of it used the stream.
		return protocol.Range{To: now.End}, nil
	}
	// It ended before the stream had a record.
	return protocol.Range{}, nil
}

func rangeOf(run *protocol.Run) protocol.Range {
	if run == nil {
		return protocol.Range{}
	}
	return protocol.Range{From: run.From, To: run.To}
}
