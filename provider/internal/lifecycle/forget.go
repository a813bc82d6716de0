package lifecycle

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
)

// An activity that writes to another stream than its home leaves its producer's state there. That
// stream may last for ever and knows nothing of the activity's run, so the home's review has it forget.

// fewTargets is how many such streams are told of every run. A retry or a reset unlists the work
// that it undoes, so the only sign of where that wrote is where the chain's other work did.
const fewTargets = 16

// noGeneration is that of no stream. A review with it leaves the time of the stream's own as it is.
const noGeneration = -1

// targets has, for each other stream, the runs whose listed work wrote to it.
type targets map[streambed.StreamID]map[string]bool

// record stores a review, and has other streams forget the runs that this does.
func (r *Reconciler) record(ctx context.Context, id streambed.StreamID, review protocol.Review) error {
	if len(review.Forget) == 0 {
		return r.Store.Review(ctx, id, review)
	}
	written, err := r.targetsOf(ctx, id)
	if err != nil {
		return err
	}
	if err := r.Store.Review(ctx, id, review); err != nil || len(written) == 0 {
		return err
	}
	var forgotten []string
	for _, run := range review.Forget {
		// The store keeps a run while a reset could still undo its work.
		if kept, err := EndedRun(ctx, r.Store, id, run); err != nil {
			return err
		} else if kept == nil {
			forgotten = append(forgotten, run)
		}
	}
	return r.forgetIn(ctx, written, forgotten)
}

// delete deletes a stream, once other streams have forgotten its runs.
func (r *Reconciler) delete(ctx context.Context, id streambed.StreamID, runs []string) error {
	written, err := r.targetsOf(ctx, id)
	if err != nil {
		return err
	}
	// A standalone activity has no record of its run.
	for _, listed := range written {
		runs = slices.AppendSeq(runs, maps.Keys(listed))
	}
	if err := r.forgetIn(ctx, written, slices.Compact(slices.Sorted(slices.Values(runs)))); err != nil {
		return err
	}
	return r.Store.Delete(ctx, id)
}

func (r *Reconciler) targetsOf(ctx context.Context, home streambed.StreamID) (targets, error) {
	listed, err := r.listWork(ctx, protocol.WorkRequest{Stream: home, All: true})
	written := targets{}
	for _, work := range listed {
		// A standalone activity's work names no run, but its producer's id starts with one.
		run, _, ok := strings.Cut(work.Producer, "/")
		if !ok || work.Target == (streambed.StreamID{}) {
			continue
		}
		if written[work.Target] == nil {
			written[work.Target] = map[string]bool{}
		}
		written[work.Target][run] = true
	}
	return written, err
}

func (r *Reconciler) forgetIn(ctx context.Context, written targets, runs []string) error {
	chosen := make(map[string]bool, len(runs))
	for _, run := range runs {
		chosen[run] = true
	}
	for id, listed := range written {
		review := protocol.Review{Generation: noGeneration, Forget: runs}
		if len(written) > fewTargets {
			review.Forget = slices.DeleteFunc(slices.Sorted(maps.Keys(listed)), func(run string) bool { return !chosen[run] })
		}
		if len(review.Forget) == 0 {
			continue
		}
		if err := flow.Ignore(r.Store.Review(ctx, id, review), streambed.ErrNotFound); err != nil {
			return err
		}
	}
	return nil
}
