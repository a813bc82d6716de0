package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	sdktemporal "go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// The environment has no History. So the verdict on an activity comes from its future, and a header joins the two.
const activityHeader = "streambed.test"

// An activityRun is one activity of a workflow under test.
type activityRun struct {
	// These are the workflow's.
	ctx    workflow.Context
	future workflow.Future

	mu sync.Mutex
	// attempt is the newest that has started. It also stands for the time of its start, which the environment does not move.
	attempt int64
	// written has a verdict, with no outcome, for each stream that it has written to.
	written []protocol.Verdict
	decided bool
	outcome streambed.Outcome
}

// Interceptor returns the interceptor that follows activities. It goes after the provider's.
func (e *Env) Interceptor() interceptor.WorkerInterceptor { return &workerInterceptor{env: e} }

type workerInterceptor struct {
	interceptor.WorkerInterceptorBase
	env *Env
}

func (w *workerInterceptor) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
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

func (o *workflowOutbound) ExecuteActivity(ctx workflow.Context, activityType string, args ...any) workflow.Future {
	run, key, a := runstate.Of(ctx), rand.Text(), &activityRun{ctx: ctx}
	o.env.mu.Lock()
	h := o.env.hosts[run.Name()]
	o.env.activities[key] = a
	o.env.mu.Unlock()
	interceptor.WorkflowHeader(ctx)[activityHeader] = &commonpb.Payload{Data: []byte(key)}
	a.future = o.Next.ExecuteActivity(ctx, activityType, args...)
	h.activities = append(h.activities, a)
	workflow.Go(ctx, func(ctx workflow.Context) {
		_ = a.future.Get(ctx, nil) // The verdict has the error.
		if err := h.resolve(false); err != nil {
			run.Fail(err)
		}
	})
	return a.future
}

func (w *workerInterceptor) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &activityInbound{interceptor.ActivityInboundInterceptorBase{Next: next}, w.env}
}

type activityInbound struct {
	interceptor.ActivityInboundInterceptorBase
	env *Env
}

type activityKey struct{}

func (i *activityInbound) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	i.env.mu.Lock()
	a := i.env.activities[string(interceptor.Header(ctx)[activityHeader].GetData())]
	i.env.mu.Unlock()
	if a != nil {
		a.mu.Lock()
		a.attempt = int64(activity.GetInfo(ctx).Attempt)
		a.mu.Unlock()
		ctx = context.WithValue(ctx, activityKey{}, a)
	}
	return i.Next.ExecuteActivity(ctx, in)
}

// BeginAttempt implements [protocol.Store].
func (e *Env) BeginAttempt(ctx context.Context, req protocol.AttemptRequest) (int64, error) {
	defer e.changed()
	if req.Started != 0 {
		req.Started = req.Attempt
	}
	return e.Store.BeginAttempt(ctx, req)
}

func (o owners) BeginAttempt(ctx context.Context, _ *temporal.Client, attempt lifecycle.Attempt) (int64, error) {
	number, err := attempt.List(ctx, o.env)
	a, ofWorkflow := ctx.Value(activityKey{}).(*activityRun)
	if err != nil || !ofWorkflow {
		return number, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.written = append(a.written, protocol.Verdict{Producer: attempt.Producer, Target: attempt.Stream})
	return number, a.apply(o.env, false)
}

// apply is called with mu held. It does nothing until the activity has a verdict.
func (a *activityRun) apply(env *Env, void bool) (err error) {
	if !a.decided || env.process.Context.Err() != nil {
		return nil
	}
	for _, v := range a.written {
		v.Started, v.Outcome, v.Void = a.attempt, a.outcome, void
		err = errors.Join(err, env.Resolve(env.process.Context, v.Target, []protocol.Verdict{v}))
		env.changed()
	}
	return err
}

// resolve applies the verdicts on the activities that the workflow has moved on from, which is all of them once it has returned.
func (h *host) resolve(returned bool) (err error) {
	h.activities = slices.DeleteFunc(h.activities, func(a *activityRun) bool {
		outcome := streambed.Ended
		if a.future.IsReady() && !h.waking {
			outcome = outcomeOf(a.future.Get(a.ctx, nil))
		} else if !returned {
			return false
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		a.decided, a.outcome = true, outcome
		err = errors.Join(err, a.apply(h.env, false))
		h.decided = append(h.decided, a)
		return true
	})
	return err
}

func outcomeOf(err error) streambed.Outcome {
	switch {
	case err == nil:
		return ""
	case sdktemporal.IsCanceledError(err):
		return streambed.Canceled
	case sdktemporal.IsTimeoutError(err):
		return streambed.TimedOut
	}
	return streambed.Failed
}

// replace supersedes what the failed run of a child workflow, and its activities, wrote.
func (h *host) replace(failed *host) error {
	var err error
	for _, a := range failed.decided {
		a.mu.Lock()
		err = errors.Join(err, a.apply(h.env, true))
		a.mu.Unlock()
	}
	stream, streamErr := h.stream()
	if err = errors.Join(err, streamErr); err != nil {
		return err
	}
	return h.env.BeginRun(h.env.process.Context, stream.ID, stream.Generation, h.runID, &protocol.Replacement{Run: failed.runID})
}
