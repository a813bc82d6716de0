package lifecycle

import (
	"cmp"
	"context"
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A stream that another workflow's activities write to, as a child's do to its parent's, has a link to
// that workflow's stream. Its close then waits for their verdicts, and its retry or reset can undo them.

// linksPerWrite is how many links are closed at once, so that a task which runs out of time has still made progress.
const linksPerWrite = 64

// link returns the entry on the attempt's target that points to its home. It is forgotten with the target's run.
func (a Attempt) link() protocol.Work {
	return protocol.Work{
		Producer: "home/" + a.Home.String(), Home: a.Home, Workflow: a.Work.Workflow,
		Run: cmp.Or(a.Target.Run, a.Target.Name.Run), Scheduled: a.Work.Scheduled, Event: a.targetEvent,
	}
}

// ResolveOthers reconciles the chosen ones among the other workflows whose activities have written to a stream.
func (r *Reconciler) ResolveOthers(ctx context.Context, s temporal.Server, id streambed.StreamID, chosen func(workflowID string) bool) error {
	open, err := r.listWork(ctx, protocol.WorkRequest{Stream: id})
	if err != nil {
		return err
	}
	var done []protocol.Verdict
	for _, link := range open {
		if link.Home == (streambed.StreamID{}) || !chosen(link.Workflow) {
			continue
		}
		over, err := r.resolveOther(ctx, s, link.Home)
		if over {
			done = append(done, protocol.Verdict{Producer: link.Producer})
		}
		if err == nil && len(done) == linksPerWrite {
			err, done = r.apply(ctx, id, done), nil
		}
		if err != nil {
			return err
		}
	}
	return r.apply(ctx, id, done)
}

// isGone reports whether an error says that a stream, or its workflow's History, has been deleted.
func isGone(err error) bool { return errors.Is(err, streambed.ErrNotFound) || temporal.IsNotFound(err) }

// resolveOther reports whether the workflow will have no more verdicts.
func (r *Reconciler) resolveOther(ctx context.Context, s temporal.Server, id streambed.StreamID) (over bool, _ error) {
	home, err := r.Store.Describe(ctx, id)
	// A workflow in another namespace is left to its own workers.
	if err == nil && home.Name.Namespace == s.Namespace && (home.Closed == "" || home.OpenWork > 0) {
		_, err = r.reconcile(ctx, s, &home, false)
	}
	if isGone(err) {
		return true, nil
	}
	return err == nil && home.Closed != "", err
}

// undoChild supersedes what another workflow's activities wrote to a stream, if it descends from a child that has been undone.
func (r *Reconciler) undoChild(ctx context.Context, s temporal.Server, stream *streambed.Info, link *protocol.Work, replaced outcome.Replaced) error {
	home, err := r.Store.Describe(ctx, link.Home)
	var child temporal.Child
	if err == nil && home.Name.Namespace == s.Namespace && !replaced.KeepsChild(home.Name.Run) {
		child, err = s.ChildAbove(ctx, temporal.Run{Workflow: home.Name.ID, ID: home.Name.Run}, stream.Name.ID)
	}
	if isGone(err) {
		return nil
	} else if err != nil || child.FirstRun == "" || !replaced.UndoesChild(child.FirstRun, child.Began) {
		return err
	}
	listed, err := r.listWork(ctx, protocol.WorkRequest{Stream: home.ID, All: true})
	if err != nil {
		return err
	}
	var verdicts []protocol.Verdict
	for _, work := range listed {
		if work.Target == stream.ID && !work.Reads {
			verdicts = append(verdicts, protocol.Verdict{Producer: work.Producer, Target: work.Target, Void: true})
		}
	}
	if err := r.apply(ctx, home.ID, verdicts); err != nil {
		return err
	}
	// Without its link it is not looked at again, so a caller that runs out of time has still made progress.
	return r.apply(ctx, stream.ID, []protocol.Verdict{{Producer: link.Producer, Void: true}})
}
