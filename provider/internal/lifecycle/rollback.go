package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A failover or a restore can take Temporal back in time. A stream's progress names only what the server had accepted, so
// a History that lacks it proves that. Many things raise the suspicion, but only the whole History is ever acted on.

// maxCheckedEvents bounds a routine check. Just after a rollback, the end of a History is near the point where it turned back.
const maxCheckedEvents = 128

// checkProgress rolls a stream back if the end of its workflow's History lacks some of its progress, and updates stream.
func (r *Reconciler) checkProgress(ctx context.Context, s temporal.Server, stream *streambed.Info) error {
	p := stream.Progress
	if p.Run == "" || stream.Name.Owner != streambed.OwnerWorkflow {
		return nil
	}
	lacks, err := outcome.Lacks(s.HistoryBackward(ctx, temporal.Run{Workflow: stream.Name.ID, ID: p.Run}), p, maxCheckedEvents)
	if lacks || temporal.IsNotFound(err) {
		return r.rollBack(ctx, s, stream)
	}
	return err
}

// rollBack undoes all in a stream that its workflow's History has lost, which may be nothing, and updates stream.
func (r *Reconciler) rollBack(ctx context.Context, s temporal.Server, stream *streambed.Info) error {
	namespace := s.DescribeNamespaceNow(ctx)
	if stream.Cluster != "" && namespace.ID != "" && stream.Cluster != namespace.ID {
		return nil
	}
	// A standby only lags. A service that hides its clusters also chooses which one answers.
	if standby, err := s.IsStandby(ctx, namespace); standby || (err != nil && !temporal.IsWithheld(err)) {
		return err
	}
	for stream.Progress.Run != "" {
		var err error
		if len(stream.Stages) > 0 {
			err = r.options.Settle(ctx, s, stream.ID)
		} else if err = r.tryRollBack(ctx, s, stream); err == nil {
			break
		}
		if err != nil && !errors.Is(err, protocol.ErrMoved) && !errors.Is(err, protocol.ErrEarlierStage) {
			return err
		}
		if err := r.describe(ctx, stream); err != nil {
			return err
		}
	}
	return r.describe(ctx, stream)
}

func (r *Reconciler) tryRollBack(ctx context.Context, s temporal.Server, stream *streambed.Info) error {
	// Work is listed after its event, so a History that is read after the list has the events of all that is not lost.
	listed, err := r.listWork(ctx, protocol.WorkRequest{Stream: stream.ID, All: true})
	if err != nil {
		return err
	}
	owner, err := statusOf(ctx, s, stream.Name, stream.Run)
	// What becomes of a chain that is gone as a whole is for its review to say.
	if temporal.IsNotFound(err) || (err == nil && owner.Run == "") {
		return nil
	} else if err != nil {
		return err
	}
	run, err := r.survivingRun(ctx, s, stream, owner.Run)
	if run.ID == "" || err != nil {
		return err
	}
	from := stream.Progress
	if stream.Closed != "" {
		from.Changed = max(from.Changed, stream.ClosedAt.UnixMicro())
	}
	survivor, err := outcome.Survive(run.ID, s.HistoryBackward(ctx, run), from)
	if err != nil {
		return err
	}
	resumes := survivor.LostTasks || (stream.Closed != "" && owner.Outcome == "" && owner.Run == run.ID)
	if !resumes && !survivor.LostEvent {
		return nil
	}

	// The store's one write comes last, since it ends the suspicion. All before it is safe to repeat.
	if resumes {
		if err := s.AskToRestate(ctx, run, r.Store.ID(), strconv.FormatInt(from.Changed, 36)); err != nil {
			return err
		}
	}
	if err := r.undoLostWriters(ctx, s, stream, listed, survivor); err != nil {
		return err
	}
	verdicts := survivor.Verdicts(listed)
	// Those that lift a fence go with that write, which a process that is late cannot repeat over a new attempt.
	var last []protocol.Verdict
	verdicts = slices.DeleteFunc(verdicts, func(v protocol.Verdict) bool {
		deferred := v.Undo && v.Target == (streambed.StreamID{}) && len(last) < protocol.MaxVerdicts
		if deferred {
			last = append(last, v)
		}
		return deferred
	})
	if err := r.apply(ctx, stream.ID, verdicts); err != nil {
		return err
	}
	err = r.Store.RollBack(ctx, stream.ID, protocol.Rollback{Generation: stream.Generation, From: stream.Progress, To: survivor.Kept, Verdicts: last})
	if err == nil {
		r.noteRollback(stream.Name.Namespace, from.Changed)
		s.Metrics().Counter(process.Rollbacks).Inc(1)
		r.Logger().Warn("streambed: Temporal has gone back in time, so what it lost is superseded", "WorkflowID", run.Workflow, "RunID", run.ID)
	}
	return err
}

// survivingRun returns the run of the stream's progress or, if Temporal has lost that, the last one before it. It has no
// id if the run is gone for another reason: the chain's newest run then descends from it, or from runs that are gone too.
func (r *Reconciler) survivingRun(ctx context.Context, s temporal.Server, stream *streambed.Info, newest string) (temporal.Run, error) {
	run := temporal.Run{Workflow: stream.Name.ID, ID: stream.Progress.Run}
	if gone, err := s.IsGone(ctx, run); !gone {
		return run, err
	}
	run.ID = newest
	for range maxMissedRuns {
		origin, err := s.OriginOf(ctx, run)
		if temporal.IsNotFound(err) {
			break
		} else if err != nil {
			return run, err
		}
		if known, err := r.hasRun(ctx, stream, run.ID); known || err != nil || origin.Previous == "" {
			return run, err
		}
		run.ID = origin.Previous
	}
	return temporal.Run{}, nil
}

// undoLostWriters supersedes what was written to a stream by the activities of other workflows whose very start was lost, such as children.
func (r *Reconciler) undoLostWriters(ctx context.Context, s temporal.Server, stream *streambed.Info, listed []protocol.Work, survivor *outcome.Survivor) error {
	for _, link := range listed {
		if link.Home == (streambed.StreamID{}) || !survivor.Follows(link.Scheduled) {
			continue
		}
		home, err := r.Store.Describe(ctx, link.Home)
		if err == nil && home.Name.Namespace == stream.Name.Namespace {
			err = r.undoIfGone(ctx, s, &home)
		}
		if err != nil && !isGone(err) {
			return err
		}
	}
	return nil
}

// undoIfGone supersedes all that a workflow's activities wrote, in any stream, if Temporal has none of its chain.
// The caller knows that the chain was active too recently to have expired. Its first run may well have.
func (r *Reconciler) undoIfGone(ctx context.Context, s temporal.Server, home *streambed.Info) error {
	if owner, err := statusOf(ctx, s, home.Name, home.Run); !temporal.IsNotFound(err) && !owner.gone {
		return err
	}
	// A chain is not found if only its newest run has been deleted.
	if gone, err := s.IsGone(ctx, temporal.Run{Workflow: home.Name.ID, ID: home.Name.Run}); !gone {
		return err
	}
	listed, err := r.listWork(ctx, protocol.WorkRequest{Stream: home.ID, All: true})
	if err != nil {
		return err
	}
	var verdicts []protocol.Verdict
	for _, work := range listed {
		if work.Home == (streambed.StreamID{}) && !work.Reads {
			verdicts = append(verdicts, protocol.Verdict{Producer: work.Producer, Target: work.Target, Void: true})
		}
	}
	return r.apply(ctx, home.ID, verdicts)
}
