package provider

import (
	"encoding/json"
	"errors"
	"fmt"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

// A run is the provider's state in one instance of a workflow run. The SDK runs
// one of its coroutines at a time, so it has no lock. A replay builds a new one.
type run struct {
	interceptor.WorkflowInboundInterceptorBase
	link *link
	info *workflow.Info

	outbox outbox
	log    runLog
	// failure is why the task must fail, kept in case workflow code recovers from the panic that says so.
	failure error
}

type runKey struct{}

// InterceptWorkflow makes the run here, because signals and updates can come before ExecuteWorkflow.
func (l *link) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	r := &run{WorkflowInboundInterceptorBase: interceptor.WorkflowInboundInterceptorBase{Next: next}, link: l}
	r.log.run = r
	return r
}

// runOf fails the task if there is no provider: an error that workflow code could ignore would lose records.
func runOf(ctx workflow.Context) *run {
	r, ok := ctx.Value(runKey{}).(*run)
	if !ok {
		failTask(fmt.Errorf("%w: put the provider in the Plugins of the worker's client, or of the WorkflowReplayer", ErrNoProvider))
	}
	return r
}

func (r *run) fail(err error) {
	r.failure = err
	failTask(err)
}

func (r *run) enter(ctx workflow.Context) workflow.Context {
	if r.info == nil {
		r.info = workflow.GetInfo(ctx)
	}
	return workflow.WithValue(ctx, runKey{}, r)
}

func (r *run) name() streambed.Name {
	return workflowStream(r.info.Namespace, r.info.WorkflowExecution.ID, r.info.FirstRunID)
}

func (r *run) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	// The SDK shows an interceptor only the queries that have a handler.
	err := workflow.SetQueryHandlerWithOptions(ctx, drainQuery, func() (bool, error) {
		return false, errors.New("this query is private to streambed")
	}, workflow.QueryHandlerOptions{Description: "Private to streambed"})
	if err != nil {
		r.fail(err)
	}
	return r.Next.ExecuteWorkflow(r.enter(ctx), in)
}

func (r *run) ValidateUpdate(ctx workflow.Context, in *interceptor.UpdateInput) error {
	return r.Next.ValidateUpdate(r.enter(ctx), in)
}

func (r *run) ExecuteUpdate(ctx workflow.Context, in *interceptor.UpdateInput) (any, error) {
	return r.Next.ExecuteUpdate(r.enter(ctx), in)
}

// HandleSignal runs outside the deadlock detector, and its error fails the task under either panic policy.
func (r *run) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	if ctx = r.enter(ctx); in.SignalName == wakeSignal {
		return r.log.handleWake(ctx, in.Arg)
	}
	return r.Next.HandleSignal(ctx, in)
}

func (r *run) HandleQuery(ctx workflow.Context, in *interceptor.HandleQueryInput) (any, error) {
	ctx = r.enter(ctx)
	c := new(commit)
	if in.QueryType != drainQuery || json.Unmarshal(interceptor.WorkflowHeader(ctx)[drainQuery].GetData(), &c.arrival) != nil {
		return r.Next.HandleQuery(ctx, in)
	}
	c.task = streambed.Task{Run: r.info.WorkflowExecution.RunID, Started: c.Started, Token: c.Token}
	c.name, c.failure = r.name(), r.failure
	c.cron, c.retries = r.info.CronSchedule != "", r.info.RetryPolicy != nil
	c.effects.Entries = r.outbox.drain()
	c.effects.Watch, c.opened = r.log.drain()
	r.link.p.commits.add(c)
	return nil, errors.New(drainAnswer + c.task.ID)
}
