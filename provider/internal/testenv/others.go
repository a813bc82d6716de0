package testenv

import (
	"context"
	"errors"
	"slices"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/subagent"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// These are a run's uses of other streams than its own: as a reader, and as a sub-agent.

func (h *host) Find(ctx context.Context, req runstate.FindRequest) (runstate.Found, error) {
	home, err := h.stream()
	if err != nil {
		return runstate.Found{}, err
	}
	var other streambed.Info
	if req.Name.Owner == streambed.OwnerNone {
		other, err = lifecycle.FindStandalone(ctx, h.env, req.Name)
	} else {
		other, err = h.env.Create(ctx, h.env.rename(req.Name), streambed.CreateOptions{})
	}
	if err != nil {
		return runstate.Found{}, err
	}
	carried, err := h.env.ListCarried(ctx, protocol.CarriedRequest{Stream: home.ID, Other: other.ID})
	return runstate.Found{ID: other.ID, Name: other.Name, Carried: carried}, err
}

func (h *host) joinParent() {
	if h.run.Shared().ID == "" || h.info.ParentWorkflowExecution == nil {
		return
	}
	if parent := h.env.hostOf(process.WorkflowStream(Namespace, h.info.ParentWorkflowExecution.ID, "")); parent != nil {
		parent.subAgents = append(parent.subAgents, h)
	}
}

// hostOf returns that of the newest run with a stream, or nil.
func (e *Env) hostOf(name streambed.Name) *host {
	name = e.rename(name)
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.hosts[name]
}

func (h *host) Admit(ctx context.Context) (temporal.Refusal, error) {
	shared, err := h.env.Lookup(ctx, h.run.Shared())
	if shared.Closed != "" {
		return temporal.Closed, nil
	}
	return "", err
}

func (h *host) commitShared(ctx context.Context, task streambed.Task, result *runstate.Result) error {
	shared, err := h.env.Lookup(ctx, h.run.Shared())
	if err != nil {
		return err
	}
	task.Workflow = h.workflowID
	if err := h.env.Stage(ctx, shared.ID, task, protocol.Effects{Entries: result.Shared}); err != nil {
		return err
	}
	_, err = h.env.Promote(ctx, shared.ID, task)
	return err
}

// A childRun is a child workflow that a run under test has started. Only its future tells a last failure from one that is retried.
type childRun struct {
	ctx    workflow.Context
	future workflow.ChildWorkflowFuture
}

func (o *workflowOutbound) ExecuteChildWorkflow(ctx workflow.Context, childType string, args ...any) workflow.ChildWorkflowFuture {
	h, future := o.env.hostOf(runstate.Of(ctx).Name()), o.Next.ExecuteChildWorkflow(ctx, childType, args...)
	if _, shares := temporal.SharedIn(interceptor.WorkflowHeader(ctx)); !shares {
		return future
	}
	h.awaited = append(h.awaited, childRun{ctx, future})
	detached, _ := workflow.NewDisconnectedContext(ctx)
	workflow.Go(detached, func(detached workflow.Context) {
		// Nothing cancels this context, so the wait cannot fail.
		_ = workflow.Await(detached, future.IsReady)
		h.resolveOrFail()
	})
	return future
}

// resolveSubAgents marks those that have ended without success or, with closing, that the stream's close cuts off.
func (h *host) resolveSubAgents(closing bool) (err error) {
	h.awaited = slices.DeleteFunc(h.awaited, func(c childRun) bool {
		end := streambed.Ended
		if c.future.IsReady() {
			end = outcome.Of(c.future.Get(c.ctx, nil))
		} else if !closing {
			return false
		}
		var child workflow.Execution
		if started := c.future.GetChildWorkflowExecution(); end != "" && started.IsReady() && started.Get(c.ctx, &child) == nil {
			if last := h.env.hostOf(process.WorkflowStream(Namespace, child.ID, "")); last != nil {
				err = errors.Join(err, last.resolveSubAgent(protocol.Verdict{Outcome: end}))
			}
		}
		return true
	})
	return err
}

// undo supersedes what a run's activities have written and, in a shared stream, what the run and its descendants have.
func (h *host) undo() error {
	err := h.resolveSubAgent(protocol.Verdict{Void: true})
	for _, a := range h.started {
		err = errors.Join(err, a.undo())
	}
	for _, child := range h.subAgents {
		err = errors.Join(err, child.undo())
	}
	return err
}

// resolveSubAgent applies a verdict to what the run has published as a sub-agent, if it is one.
func (h *host) resolveSubAgent(v protocol.Verdict) error {
	ctx := h.env.process.Context
	if h.run.Shared().ID == "" || ctx.Err() != nil {
		return nil
	}
	shared, err := h.env.Lookup(ctx, h.run.Shared())
	if err != nil {
		return err
	}
	v.Producer = subagent.Producer(h.runID, h.workflowID)
	// As on a server, a run for which only others have written is known to the stream too.
	if len(h.subAgents) > 0 || slices.ContainsFunc(h.started, (*activityRun).hasWritten) {
		if err := h.env.AddWork(ctx, shared.ID, protocol.Work{Producer: v.Producer}); err != nil {
			return err
		}
	}
	return h.env.Resolve(ctx, shared.ID, []protocol.Verdict{v})
}
