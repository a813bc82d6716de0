package provider

import (
	"encoding/json"
	"errors"
	"fmt"

	commonpb "go.temporal.io/api/common/v1"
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

	outbox  outbox
	log     runLog
	watched Log
	ears    ears
	// drained says that this instance has ended a task, and handsOn that the run has returned without failing.
	drained, handsOn bool
	// failure is why the task must fail, kept in case workflow code recovers from the panic that says so.
	failure error

	// header and atReturn are for package workflowstreams.
	header   map[string]*commonpb.Payload
	atReturn func(workflow.Context, error)
}

type runKey struct{}

// InterceptWorkflow makes the run here, because signals and updates can come before ExecuteWorkflow.
func (l *link) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	r := &run{WorkflowInboundInterceptorBase: interceptor.WorkflowInboundInterceptorBase{Next: next}, link: l}
	r.log.run, r.ears.run = r, r
	return r
}

// runOf fails the task if there is no provider: an error that workflow code could ignore would lose records.
func runOf(ctx workflow.Context) *run {
	r, ok := ctx.Value(runKey{}).(*run)
	if !ok {
		failTask(fmt.Errorf("%w: put the provider in the Plugins of the worker's client or of the WorkflowReplayer; in a test environment, call providertest.New", ErrNoProvider))
	}
	return r
}

func (r *run) fail(err error) {
	r.failure = err
	failTask(err)
}

// failOutsideQuery returns err to code whose result no replay repeats, and otherwise fails the task.
func (r *run) failOutsideQuery(ctx workflow.Context, err error) error {
	if !workflow.IsReadOnly(ctx) {
		r.fail(err)
	}
	return err
}

// StreamName returns the name of the workflow's own stream, which [Provider.Stream] opens anywhere.
func StreamName(ctx workflow.Context) streambed.Name { return runOf(ctx).name() }

func (r *run) enter(ctx workflow.Context) workflow.Context {
	if r.info == nil {
		r.info = workflow.GetInfo(ctx)
		r.link.test.began(r)
	}
	return workflow.WithValue(ctx, runKey{}, r)
}

func (r *run) name() streambed.Name {
	return r.link.test.rename(workflowStream(r.info.Namespace, r.info.WorkflowExecution.ID, r.info.FirstRunID))
}

func (r *run) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	// The SDK shows an interceptor only the queries that have a handler.
	err := workflow.SetQueryHandlerWithOptions(ctx, drainQuery, func() (bool, error) {
		return false, errors.New("this query is private to streambed")
	}, workflow.QueryHandlerOptions{Description: "Private to streambed"})
	if err != nil {
		r.fail(err)
	}
	ctx = r.enter(ctx)
	r.header = interceptor.WorkflowHeader(ctx)
	hooks := r.link.p.options.hooks
	if hooks.Start != nil {
		hooks.Start(ctx)
	}
	// An eviction unwinds through here without returning, so nothing below is deferred.
	result, err := r.Next.ExecuteWorkflow(ctx, in)
	if hooks.Finish != nil {
		hooks.Finish(ctx, err)
	}
	if r.atReturn != nil {
		r.atReturn(ctx, err)
	}
	r.handsOn = err == nil || workflow.IsContinueAsNewError(err)
	r.link.test.ended(r, err)
	return result, err
}

func (r *run) ValidateUpdate(ctx workflow.Context, in *interceptor.UpdateInput) error {
	return r.Next.ValidateUpdate(r.enter(ctx), in)
}

func (r *run) ExecuteUpdate(ctx workflow.Context, in *interceptor.UpdateInput) (any, error) {
	return r.Next.ExecuteUpdate(r.enter(ctx), in)
}

// HandleSignal runs outside the deadlock detector, and its error fails the task under either panic policy.
func (r *run) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	switch ctx = r.enter(ctx); {
	case in.SignalName != wakeSignal && in.SignalName != notifySignal:
		return r.Next.HandleSignal(ctx, in)
	case r.link.test != nil:
		return nil
	case in.SignalName == notifySignal:
		return r.ears.handleSignal(in.Arg)
	}
	return r.log.handleWake(in.Arg)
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
	if r.info.OriginalRunID != c.task.Run {
		c.reset = !r.drained
	} else if r.info.Attempt > 1 {
		c.retryOf, c.runAttempt = r.info.ContinuedExecutionRunID, r.info.Attempt
	}
	c.effects, c.opened = r.drain()
	c.load = r.ears.load()
	r.link.p.commits.add(c)
	return nil, errors.New(drainAnswer + c.task.ID)
}

// drain takes the effects of the task so far, and reports whether it opened a reader.
func (r *run) drain() (effects streambed.Effects, opened bool) {
	r.outbox.drain(&effects)
	if r.handsOn {
		effects.Carry = r.log.carry()
	}
	effects.Watch, opened = r.log.drain()
	effects.Listening = r.ears.drain()
	r.drained = true
	return effects, opened
}

// effected is called after each effect. A test environment has no task to commit with.
func (r *run) effected() { r.link.test.commit(r, "") }
