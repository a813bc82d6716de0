package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A stream that another workflow's activities write to, as a child's do to its parent's, has a link to
// that workflow's stream. Its close then waits for their verdicts, and its retry or reset can undo them.

const (
	// linksPerWrite is how many links are closed at once, so that a task which runs out of time has still made progress.
	linksPerWrite = 64
	// linksAtOnce is how many are followed at a time. A closing task can have hundreds whose workflows go on, which no retry would pass over.
	linksAtOnce = 8
)

// link returns the entry on the attempt's target that points to its home. It is forgotten with the target's run.
func (a Attempt) link() protocol.Work {
	return protocol.Work{
		Producer: "home/" + a.Home.String(), Home: a.Home, Workflow: a.Work.Workflow, Tasks: a.shares,
		Run: cmp.Or(a.Target.Run, a.Target.Name.Run), Scheduled: a.Work.Scheduled, Event: a.targetEvent,
	}
}

// ResolveOthers reconciles the chosen ones among the other workflows whose activities have written to a stream.
func (r *Reconciler) ResolveOthers(ctx context.Context, s temporal.Server, id streambed.StreamID, chosen func(workflowID string) bool) error {
	open, err := r.listWork(ctx, protocol.WorkRequest{Stream: id})
	if err != nil {
		return err
	}
	links := slices.DeleteFunc(open, func(work protocol.Work) bool { return work.Home == (streambed.StreamID{}) || !chosen(work.Workflow) })
	for some := range slices.Chunk(links, linksPerWrite) {
		if err := r.resolveLinks(ctx, s, id, some); err != nil {
			return err
		}
	}
	return nil
}

// resolveLinks reconciles the workflows that links point to, and closes the links of those that are over.
func (r *Reconciler) resolveLinks(ctx context.Context, s temporal.Server, id streambed.StreamID, links []protocol.Work) error {
	over := make([]bool, len(links))
	var all errgroup.Group
	all.SetLimit(linksAtOnce)
	for i, link := range links {
		all.Go(func() (err error) {
			over[i], err = r.resolveOther(ctx, s, link.Home)
			return err
		})
	}
	if err := all.Wait(); err != nil {
		return err
	}
	var done []protocol.Verdict
	for i, link := range links {
		if over[i] {
			done = append(done, protocol.Verdict{Producer: link.Producer})
		}
	}
	return r.apply(ctx, id, done)
}

// resolveBeforeClosing gives the stream of an owner that has closed all the verdicts on other workflows' writing.
func (r *Reconciler) resolveBeforeClosing(ctx context.Context, s temporal.Server, stream *streambed.Info) error {
	if err := r.ResolveOthers(ctx, s, stream.ID, func(string) bool { return true }); err != nil || stream.Closed != "" {
		return err
	}
	verdicts, err := r.EndSubAgents(ctx, stream.ID)
	if err != nil || len(verdicts) == 0 {
		return err
	}
	if err := r.options.Settle(ctx, s, stream.ID); err != nil {
		return err
	}
	return r.apply(ctx, stream.ID, verdicts)
}

// isGone reports whether an error says that a stream, or its workflow's History, has been deleted.
func isGone(err error) bool { return errors.Is(err, streambed.ErrNotFound) || temporal.IsNotFound(err) }

func ignoreGone(err error) error {
	if isGone(err) {
		return nil
	}
	return err
}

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
	if link.Tasks {
		err = r.undoSubAgent(ctx, home.ID)
	} else {
		err = r.undoWritesTo(ctx, home.ID, stream.ID)
	}
	if err != nil {
		return err
	}
	// Without its link it is not looked at again, so a caller that runs out of time has still made progress.
	return r.apply(ctx, stream.ID, []protocol.Verdict{{Producer: link.Producer, Void: true}})
}

// undoWritesTo supersedes all that a workflow's activities wrote to one stream.
func (r *Reconciler) undoWritesTo(ctx context.Context, home, target streambed.StreamID) error {
	listed, err := r.listWork(ctx, protocol.WorkRequest{Stream: home, All: true})
	if err != nil {
		return err
	}
	var verdicts []protocol.Verdict
	for _, work := range listed {
		if work.Target == target && !work.Reads {
			verdicts = append(verdicts, protocol.Verdict{Producer: work.Producer, Target: work.Target, Void: true})
		}
	}
	return r.apply(ctx, home, verdicts)
}
