package lifecycle

import (
	"context"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/internal/subagent"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// Each activity that writes is listed, as work, on the stream of its own workflow: its home. That
// is the stream that the workflow's tasks and the reconciler can find, wherever the records went.

const maxLedgers = 1024

// An Attempt is one attempt of an activity that is about to write under its own identity.
type Attempt struct {
	protocol.AttemptRequest
	// Target describes the stream that it writes to.
	Target *streambed.Info
	Home   streambed.StreamID
	Work   protocol.Work
	// targetEvent is as [protocol.Work.Event], for its link.
	targetEvent int64
	// shares says that its workflow is a sub-agent, and Target the stream that it shares.
	shares bool
}

// List begins the attempt, and lists its work.
func (a Attempt) List(ctx context.Context, store protocol.Store) (int64, error) {
	if a.Stream == a.Home {
		a.AttemptRequest.Work = &a.Work
		return store.BeginAttempt(ctx, a.AttemptRequest)
	}
	// It begins first, since a verdict that found it listed and not begun would have no producer to fence.
	number, err := store.BeginAttempt(ctx, a.AttemptRequest)
	if err != nil {
		return 0, err
	}
	a.Work.Target = a.Stream
	if err := store.AddWork(ctx, a.Home, a.Work); err != nil {
		return 0, err
	}
	if a.Target.Name.Owner == streambed.OwnerNone || a.Work.Workflow == "" {
		return number, nil
	}
	return number, store.AddWork(ctx, a.Stream, a.link())
}

// BeginAttempt implements [Owners].
//
// The work is listed before History is read. So either a verdict is in what is read here, or whoever applies it later
// finds the work. The same read fences the activities that the workflow moved on from before it started this one.
func (r *Reconciler) BeginAttempt(ctx context.Context, client *temporal.Client, a Attempt) (int64, error) {
	s, err := r.Clients.ServerOf(client)
	if err != nil {
		return 0, err
	}
	run := temporal.Run{Workflow: a.Work.Workflow, ID: a.Work.Run}
	var chain temporal.Chain
	if _, workflowID := subagent.Split(a.Producer); workflowID != "" {
		if chain, err = s.Chain(ctx, run); err != nil {
			return 0, err
		}
		a.shares = chain.Shared == a.Target.Name
	}
	if name := a.Target.Name; !a.shares && a.Stream != a.Home && name.Owner == streambed.OwnerWorkflow && name.Namespace == s.Namespace && name.Run != "" {
		// A child's records rest on the task that started it, which may have told the store nothing.
		a.targetEvent, err = s.LastTaskTime(ctx, temporal.Run{Workflow: name.ID, ID: a.link().Run})
		if err != nil && !temporal.IsNotFound(err) {
			return 0, err
		}
	}
	number, err := a.List(ctx, r.Store)
	if err == nil && a.shares {
		// The stream is to show how the sub-agent ends, even if only its activities write.
		err = r.ListPublisher(ctx, s, Publisher{Run: run, Parent: chain.Parent, Previous: chain.Previous, Began: time.UnixMicro(a.Work.Scheduled), Home: a.Home, Shared: a.Target})
		// The activity's own fence, or the close, says best why a run that is over can write no more.
		err = flow.Ignore(err, streambed.ErrStreamClosed)
	}
	if err != nil {
		return 0, err
	}
	return number, r.resolveWork(ctx, s, a.Home, nil)
}

func (r *Reconciler) listWork(ctx context.Context, req protocol.WorkRequest) ([]protocol.Work, error) {
	return process.ListWork(ctx, r.Store, req)
}

// ResolveActivities applies every verdict that History has on a workflow's activities, in whichever streams they wrote to.
func (r *Reconciler) ResolveActivities(ctx context.Context, s temporal.Server, home streambed.StreamID) error {
	return r.resolveWork(ctx, s, home, nil)
}

// resolveWork applies every verdict that Temporal has on a stream's open work. Those on
// a standalone activity, and on a run's own publishing and reading, need the owner's status.
func (r *Reconciler) resolveWork(ctx context.Context, s temporal.Server, home streambed.StreamID, owner *Status) error {
	open, err := r.listWork(ctx, protocol.WorkRequest{Stream: home})
	if err != nil {
		return err
	}
	var verdicts []protocol.Verdict
	var publishers []protocol.Work
	byRun := map[temporal.Run][]protocol.Work{}
	for _, work := range open {
		switch {
		case work.Home != streambed.StreamID{}:
		case work.Tasks:
			publishers = append(publishers, work)
		case work.Reads:
			if owner != nil && (owner.Outcome != "" || owner.Run != work.Run) {
				verdicts = append(verdicts, EndOfReading(work.Run, work.Target))
			}
		case work.Local:
			// It is listed only so that a retry or a reset can undo it.
			verdicts = append(verdicts, protocol.Verdict{Producer: work.Producer, Target: work.Target})
		case work.Workflow != "":
			run := temporal.Run{Workflow: work.Workflow, ID: work.Run}
			byRun[run] = append(byRun[run], work)
		case owner != nil && owner.Outcome == streambed.Completed:
			verdicts = append(verdicts, protocol.Verdict{Producer: work.Producer, Target: work.Target, Started: owner.started})
		case owner != nil && owner.Outcome != "":
			verdicts = append(verdicts, protocol.Verdict{Producer: work.Producer, Target: work.Target, Started: owner.started, Outcome: owner.Outcome})
		}
	}
	for run, works := range byRun {
		found, err := r.verdicts(ctx, s, run, works)
		// The work of a run whose History is gone goes when the run is forgotten.
		if err != nil && !temporal.IsNotFound(err) {
			return err
		}
		verdicts = append(verdicts, found...)
	}
	ended, err := r.publisherVerdicts(ctx, s, publishers, owner)
	if err != nil {
		return err
	}
	return r.apply(ctx, home, append(verdicts, ended...))
}

// apply applies each verdict where the records are, and only then at home, which closes its work.
func (r *Reconciler) apply(ctx context.Context, home streambed.StreamID, verdicts []protocol.Verdict) error {
	for _, v := range verdicts {
		if v.Target == (streambed.StreamID{}) {
			continue
		}
		if err := r.Store.Resolve(ctx, v.Target, []protocol.Verdict{v}); flow.Ignore(err, streambed.ErrNotFound) != nil {
			return err
		}
	}
	for some := range slices.Chunk(verdicts, protocol.MaxVerdicts) {
		if err := r.Store.Resolve(ctx, home, some); err != nil {
			return err
		}
	}
	return nil
}

// replacedBy returns what a run that is a retry or a reset has undone.
func replacedBy(ctx context.Context, s temporal.Server, workflowID string, run *missedRun) (outcome.Replaced, error) {
	if run.Replaces.Reset {
		return outcome.ByReset(run.id, s.HistoryBackward(ctx, temporal.Run{Workflow: workflowID, ID: run.id}))
	}
	failed, err := s.OriginOf(ctx, temporal.Run{Workflow: workflowID, ID: run.Previous})
	return outcome.ByRetry(failed.Began, run.Began), err
}

// undoReplaced supersedes the listed work that a run, if it is a retry or a reset, has undone.
func (r *Reconciler) undoReplaced(ctx context.Context, s temporal.Server, stream *streambed.Info, run *missedRun) error {
	if run.Replaces == nil {
		return nil
	}
	replaced, err := replacedBy(ctx, s, stream.Name.ID, run)
	// If the failed run's History is gone, then only its id says which work was its own.
	byID := temporal.IsNotFound(err) && !run.Replaces.Reset
	if err != nil && !byID {
		return err
	}
	listed, err := r.listWork(ctx, protocol.WorkRequest{Stream: stream.ID, All: true, Since: max(replaced.Since, 0)})
	if err != nil {
		return err
	}
	var verdicts []protocol.Verdict
	var publishers []protocol.Work
	for _, work := range listed {
		switch undone := work.Run != run.id && replaced.Undoes(&work) && (!byID || work.Run == run.Previous); {
		case work.Home != streambed.StreamID{}:
			if err := r.undoChild(ctx, s, stream, &work, replaced); err != nil {
				return err
			}
		case undone && work.Tasks:
			publishers = append(publishers, work)
		case undone:
			verdicts = append(verdicts, protocol.Verdict{Producer: work.Producer, Target: work.Target, Void: true})
		}
	}
	undone, err := r.undoPublishers(ctx, s, publishers, replaced.SharedTask)
	if err != nil {
		return err
	}
	return r.apply(ctx, stream.ID, append(verdicts, undone...))
}
