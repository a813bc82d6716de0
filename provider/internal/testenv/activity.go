package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/runstate"
)

// The environment has no History. So the verdict on an activity comes from its future, and a header joins the two.
const activityHeader = "streambed.test"

// An activityRun is one activity of a workflow under test.
type activityRun struct {
	host *host
	// ctx and future are the workflow's. A local activity has neither, since only its run's retry changes its records.
	ctx    workflow.Context
	future workflow.Future

	mu sync.Mutex
	// attempt is the newest that has started. It also stands for the time of its start, which the environment does not move.
	attempt int64
	// running says that the attempt has not returned, and cancelRequested that the workflow has cancelled it and waits.
	running, cancelRequested bool
	// written has a verdict, with no outcome, for each stream that it has written to.
	written []protocol.Verdict
	// decided says that it has a verdict, which is the other two.
	decided, void bool
	outcome       streambed.Outcome
}

// WorkflowInterceptor returns the interceptor that follows the activities which workflows start. It goes after the provider's.
func (e *Env) WorkflowInterceptor() interceptor.WorkerInterceptor {
	return &workflowInterceptor{env: e}
}

type workflowInterceptor struct {
	interceptor.WorkerInterceptorBase
	env *Env
}

func (w *workflowInterceptor) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &workflowInbound{interceptor.WorkflowInboundInterceptorBase{Next: next}, w.env}
}

type workflowInbound struct {
	interceptor.WorkflowInboundInterceptorBase
	env *Env
}

func (i *workflowInbound) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return i.Next.Init(&workflowOutbound{interceptor.WorkflowOutboundInterceptorBase{Next: next}, i.env})
}

type workflowOutbound struct {
	interceptor.WorkflowOutboundInterceptorBase
	env *Env
}

// register notes an activity that is about to start. Those that the workflow has moved on from are fenced before it can write.
func (o *workflowOutbound) register(ctx workflow.Context, a *activityRun) {
	name, key := runstate.Of(ctx).Name(), rand.Text()
	o.env.mu.Lock()
	a.host = o.env.hosts[name]
	o.env.activities[key] = a
	o.env.mu.Unlock()
	interceptor.WorkflowHeader(ctx)[activityHeader] = &commonpb.Payload{Data: []byte(key)}
	a.host.started = append(a.host.started, a)
	a.host.resolveOrFail()
}

func (o *workflowOutbound) ExecuteLocalActivity(ctx workflow.Context, activityType string, args ...any) workflow.Future {
	o.register(ctx, new(activityRun))
	return o.Next.ExecuteLocalActivity(ctx, activityType, args...)
}

func (o *workflowOutbound) ExecuteActivity(ctx workflow.Context, activityType string, args ...any) workflow.Future {
	a := &activityRun{ctx: ctx}
	o.register(ctx, a)
	// The environment ignores WaitForCancellation, so it is told of the cancellation only when there is nothing to wait for.
	detached, cancel := workflow.NewDisconnectedContext(ctx)
	if workflow.GetActivityOptions(ctx).WaitForCancellation && ctx.Err() == nil {
		a.ctx = detached
	}
	a.future = o.Next.ExecuteActivity(a.ctx, activityType, args...)
	a.host.undecided = append(a.host.undecided, a)
	workflow.Go(detached, func(detached workflow.Context) {
		// Nothing else cancels this context, so the wait cannot fail.
		_ = workflow.Await(detached, func() bool {
			return a.future.IsReady() || a.ctx.Err() != nil || (ctx.Err() != nil && !a.requestCancel())
		})
		cancel()
		a.host.resolveOrFail()
	})
	return a.future
}

// requestCancel reports whether there is an attempt to wait for. One that has opened no producer is left to the environment.
func (a *activityRun) requestCancel() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cancelRequested = a.running && len(a.written) > 0
	return a.cancelRequested
}

// decide gives the activity its verdict, unless it has one.
func (a *activityRun) decide(outcome streambed.Outcome) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.decided {
		return nil
	}
	a.decided, a.outcome = true, outcome
	return a.apply()
}

func (a *activityRun) hasWritten() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.written) > 0
}

// undo voids the activity, whose run has been retried.
func (a *activityRun) undo() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.decided, a.void = true, true
	return a.apply()
}

// apply is called with mu held. It does nothing until the activity has a verdict.
func (a *activityRun) apply() error {
	if !a.decided {
		return nil
	}
	return a.resolve()
}

// resolve is called with mu held. With no verdict, it only supersedes what attempts before the newest wrote.
func (a *activityRun) resolve() (err error) {
	env := a.host.env
	for _, v := range a.written {
		v.Started, v.Outcome, v.Void = a.attempt, a.outcome, a.void
		err = errors.Join(err, env.Resolve(env.process.Context, v.Target, []protocol.Verdict{v}))
	}
	if env.process.Context.Err() != nil {
		return nil
	}
	return err
}

// Resolve implements [protocol.Store].
func (e *Env) Resolve(ctx context.Context, stream streambed.StreamID, verdicts []protocol.Verdict) error {
	defer e.changed()
	return e.Store.Resolve(ctx, stream, verdicts)
}

// resolve applies the verdicts on the activities that the workflow has moved on from, which is all of them once it has returned.
func (h *host) resolve(returned bool) (err error) {
	if h.waking {
		return nil
	}
	h.undecided = slices.DeleteFunc(h.undecided, func(a *activityRun) bool {
		var end streambed.Outcome
		switch {
		case a.future.IsReady():
			end = outcome.Of(a.future.Get(a.ctx, nil))
		case a.ctx.Err() != nil:
			// The environment sets the future only after the workflow has blocked.
			end = streambed.Canceled
		case returned:
			end = streambed.Ended
		default:
			return false
		}
		err = errors.Join(err, a.decide(end))
		return true
	})
	return errors.Join(err, h.resolveSubAgents(false))
}

func (h *host) resolveOrFail() {
	if err := h.resolve(false); err != nil {
		h.run.Fail(err)
	}
}

// replace supersedes what the failed run of a child workflow, and its activities, wrote.
func (h *host) replace(failed *host) error {
	stream, err := h.stream()
	if err = errors.Join(err, failed.undo()); err != nil {
		return err
	}
	return h.env.BeginRun(h.env.process.Context, stream.ID, stream.Generation, h.runID, &protocol.Replacement{Run: failed.runID})
}
