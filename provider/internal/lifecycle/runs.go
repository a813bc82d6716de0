package lifecycle

import (
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A task that uses no stream tells the store nothing, so the store can be runs behind its
// chain. Whoever is about to use the stream in a later run first records the runs between,
// from their Histories. That puts the notice of a retry or a reset before the new run's records.

// maxMissedRuns bounds how far back that looks.
const maxMissedRuns = 64

// An Entrant is a task that is about to use its chain's stream.
type Entrant struct {
	Name    streambed.Name
	Binding Binding
	// Run is the task's. If that plainly continues another, with no retry or reset, then Continues is that other.
	Run, Continues string
	// Since is as in [protocol.Effects].
	Since int64
	// First says that no earlier task of the chain has used its stream.
	First bool
	// Has reports whether the events that the worker holds have all of a stream's progress.
	Has func(streambed.Progress) bool
}

// Enter returns a chain's stream, ready for a task.
func (r *Reconciler) Enter(ctx context.Context, s temporal.Server, task Entrant) (streambed.StreamID, error) {
	name, run, continues := task.Name, task.Run, task.Continues
	if task.Binding == Moving {
		r.Clients.NoteUsed(name.Run)
	}
	stream, err := r.Store.Lookup(ctx, name)
	if errors.Is(err, streambed.ErrNotFound) {
		stream, err = r.createBound(ctx, s, name, task.Binding, task.First)
		defer r.interrupt(name)
	}
	switch p := stream.Progress; {
	case err != nil:
	case p.Run == run && (p.Started >= task.Since || stream.Closed != ""):
		err = r.rollBack(ctx, s, &stream)
	case p.Run != run || !task.Has(p):
		err = r.checkProgress(ctx, s, &stream)
	}
	if err != nil {
		return stream.ID, err
	}
	behind, err := r.isNewRun(ctx, &stream, run)
	// Open work may be an activity that the run before left running, in a task that told the store nothing.
	if behind && continues != "" && stream.OpenWork == 0 {
		// The task's own promotion begins its run, if the store has the one before.
		var known bool
		known, err = r.hasRun(ctx, &stream, continues)
		behind = !known
	}
	if behind && err == nil {
		_, err = r.Reconcile(ctx, s, &stream)
	}
	return stream.ID, err
}

// isNewRun reports whether a run of the stream's chain has yet to be begun. The first needs no beginning.
func (r *Reconciler) isNewRun(ctx context.Context, stream *streambed.Info, run string) (bool, error) {
	if name := stream.Name; name.Owner != streambed.OwnerWorkflow || name.Channel != "" || name.Run == "" || run == "" || run == name.Run {
		return false, nil
	}
	known, err := r.hasRun(ctx, stream, run)
	return !known && err == nil, err
}

func (r *Reconciler) hasRun(ctx context.Context, stream *streambed.Info, run string) (bool, error) {
	if stream.Run == run || slices.ContainsFunc(stream.Stages, func(t streambed.Task) bool { return t.Run == run }) {
		return true, nil
	}
	ended, err := EndedRun(ctx, r.Store, stream.ID, run)
	return ended != nil, err
}

// EndedRun returns the store's record of a run that has ended, or nil.
func EndedRun(ctx context.Context, store protocol.Store, stream streambed.StreamID, run string) (*protocol.Run, error) {
	runs, err := store.Runs(ctx, stream, run, 1)
	if len(runs) == 0 || runs[0].ID != run {
		return nil, err
	}
	return &runs[0], nil
}

// A missedRun is one that the store has no record of.
type missedRun struct {
	id string
	temporal.Origin
}

// beginRuns begins the runs that the store has missed, up to the newest, and updates stream.
func (r *Reconciler) beginRuns(ctx context.Context, s temporal.Server, stream *streambed.Info, newest string) error {
	missed, err := r.missedRuns(ctx, s, stream, newest)
	if err != nil {
		return err
	}
	for _, run := range slices.Backward(missed) {
		if err := r.undoReplaced(ctx, s, stream, &run); err != nil {
			return err
		}
		// A task that finds its run begun publishes at once, so the earlier runs' activities are fenced first.
		if run.id == newest && stream.OpenWork > 0 {
			if err := r.resolveWork(ctx, s, stream.ID, nil); err != nil {
				return err
			}
		}
		if err := r.Store.BeginRun(ctx, stream.ID, stream.Generation, run.id, run.Replaces); err != nil {
			return err
		}
		if err := r.describe(ctx, stream); err != nil {
			return err
		}
		if stream.Run != run.id {
			return protocol.ErrMoved
		}
	}
	return nil
}

// missedRuns returns them newest first.
func (r *Reconciler) missedRuns(ctx context.Context, s temporal.Server, stream *streambed.Info, newest string) (missed []missedRun, _ error) {
	if unused, err := r.isUnused(ctx, stream); unused || err != nil {
		return []missedRun{{id: newest}}, err
	}
	for run := newest; len(missed) < maxMissedRuns; {
		origin, err := s.OriginOf(ctx, temporal.Run{Workflow: stream.Name.ID, ID: run})
		if temporal.IsNotFound(err) && run != newest {
			break
		} else if err != nil {
			return nil, err
		}
		known, err := r.hasRun(ctx, stream, origin.Previous)
		if err != nil {
			return nil, err
		}
		// The base of a reset may be older than the runs that the store has, unless it replaces one of those or the first.
		if n := len(missed); n > 0 && missed[n-1].Replaces != nil && missed[n-1].Replaces.Reset {
			if origin.Replaces == nil || (!known && !origin.Replaces.Reset && origin.Previous != stream.Name.Run) {
				break
			}
		}
		missed = append(missed, missedRun{run, origin})
		if known || origin.Previous == "" {
			break
		}
		run = origin.Previous
	}
	return missed, nil
}

// isUnused reports whether a stream has no record, run or work, so that earlier runs have left nothing to replace.
func (r *Reconciler) isUnused(ctx context.Context, stream *streambed.Info) (bool, error) {
	if stream.End > 0 || stream.Run != "" || len(stream.Stages) > 0 {
		return false, nil
	}
	if work, err := r.Store.ListWork(ctx, protocol.WorkRequest{Stream: stream.ID, All: true}); len(work) > 0 || err != nil {
		return false, err
	}
	runs, err := r.Store.Runs(ctx, stream.ID, "", 1)
	return len(runs) == 0, err
}
