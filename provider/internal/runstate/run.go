package runstate

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/fault"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
	"github.com/streambed/streambed/provider/internal/temporal"
)

const shortestStoreTimeout = 10 * time.Second

// Config is what all the runs of one client or replayer share.
type Config struct {
	Process *process.Process
	Client  *temporal.Client
	Source  Source
	Hooks   Hooks
	// NewHost is called as a run's workflow function is about to start.
	NewHost func(ctx workflow.Context, run *Run) Host
}

// A Run is one instance of a workflow run. It is that instance's outermost interceptor.
type Run struct {
	interceptor.WorkflowInboundInterceptorBase
	config *Config
	info   *workflow.Info
	// host and root, the context of the workflow function, are nil until that starts. Signals can come first.
	host Host
	root workflow.Context

	buffer   buffer
	position position
	others   others
	sharing  sharing
	channels channels
	// watched is the position that has the run's log, once it has one.
	watched *position
	// following says that the coroutine which looks in every task has been started.
	following bool
	// abandonable are the activities that a cancellation would not wait for, until a task has ended after their result.
	abandonable []runningActivity
	// localVerdicts are on the local activities that have failed since the last drain.
	localVerdicts []protocol.Verdict
	// Values is package provider's state for converting the run's values.
	Values interface{ Returned(workflow.Context) }
	// Replies is package provider's list of the chat replies that the run has not ended.
	Replies interface {
		Returned(workflow.Context, error)
	}

	// handsOn says that the run has returned without failing, so the next run resumes where it stopped.
	handsOn bool
	// failure is why the task must fail, kept in case workflow code recovers from the panic that says so.
	failure error
	// inSignal says that a signal's interceptors are running, which is between tasks.
	inSignal bool
	hooks    hookState

	header   map[string]*commonpb.Payload
	atReturn func(workflow.Context, error)
}

// New returns a run, as an interceptor around next.
func New(config *Config, next interceptor.WorkflowInboundInterceptor) *Run {
	r := &Run{WorkflowInboundInterceptorBase: interceptor.WorkflowInboundInterceptorBase{Next: next}, config: config}
	r.position.run, r.channels.run = r, r
	return r
}

type runKey struct{}

// Of returns the run of a workflow's context. It fails the task if there is
// no provider: an error that workflow code could ignore would lose records.
func Of(ctx workflow.Context) *Run {
	r, ok := ctx.Value(runKey{}).(*Run)
	if !ok {
		sdkhooks.FailTask(fmt.Errorf("%w: put the provider in the Plugins of the worker's client or of the WorkflowReplayer; in a test environment, call providertest.New", fault.ErrNoProvider))
	}
	return r
}

// Writable is [Of] for code that changes the run, which a query, a validator or a side effect may not.
func Writable(ctx workflow.Context) (*Run, error) {
	r := Of(ctx)
	if workflow.IsReadOnly(ctx) {
		return r, fault.ErrReadOnly
	}
	return r, nil
}

// Client returns the client of the run's worker, or its replayer.
func (r *Run) Client() *temporal.Client { return r.config.Client }

// Name returns the name of the run's own stream.
func (r *Run) Name() streambed.Name {
	if r.host == nil {
		return process.WorkflowStream(r.info.Namespace, r.info.WorkflowExecution.ID, r.info.FirstRunID)
	}
	return r.host.Name()
}

// Fail fails the task, which the server retries.
func (r *Run) Fail(err error) {
	r.failure = err
	sdkhooks.FailTask(err)
}

// FailOutsideQuery returns err to code whose result no replay repeats, and otherwise fails the task.
func (r *Run) FailOutsideQuery(ctx workflow.Context, err error) error {
	if !workflow.IsReadOnly(ctx) {
		r.Fail(err)
	}
	return err
}

// Header returns a field of the header that the run was started with, or nil.
func (r *Run) Header(key string) *commonpb.Payload { return r.header[key] }

// AtReturn has f run, on the workflow's own coroutine, after the workflow function has
// returned. It takes one function, and reports false for another.
func (r *Run) AtReturn(f func(workflow.Context, error)) bool {
	if r.atReturn != nil {
		return false
	}
	r.atReturn = f
	return true
}

// changed is called after each effect.
func (r *Run) changed() {
	if r.host == nil {
		return
	}
	if err := r.host.Changed(); err != nil {
		r.Fail(err)
	}
}

// inVersion1Task reports whether the task is a replay of one with a stamp of version 1.
func (r *Run) inVersion1Task() bool {
	return r.root != nil && workflow.IsReplaying(r.root) && r.stamp().Version == 1
}

func (r *Run) stamp() temporal.Stamp {
	stamp, err := r.host.Stamp(false)
	if err != nil {
		r.Fail(err)
	}
	return stamp
}

// storeContext bounds a call to the store by the time that the task has.
func (r *Run) storeContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(r.config.Process.Context, max(r.info.WorkflowTaskTimeout, shortestStoreTimeout))
}

// callStore makes a call on another stack, and passes on any panic. The call goes deep,
// and a coroutine would keep the stack that it grew for as long as its workflow is cached.
func callStore[Req, Resp any](r *Run, call func(context.Context, Req) (Resp, error), req Req) (Resp, error) {
	ctx, cancel := r.storeContext()
	defer cancel()
	next, stop := iter.Pull2(func(yield func(Resp, error) bool) { yield(call(ctx, req)) })
	defer stop()
	resp, err, _ := next()
	return resp, err
}

// Drain takes the result of the task so far.
func (r *Run) Drain() Result {
	result := Result{LocalVerdicts: r.localVerdicts}
	r.localVerdicts = nil
	result.Failure = cmp.Or(r.failure, r.buffer.drain(&result.Effects))
	r.position.drain(&result)
	r.drainOthers(&result)
	r.sharing.drain(&result, r.host.Task())
	r.channels.drain(&result)
	r.abandonable = slices.DeleteFunc(r.abandonable, func(a runningActivity) bool { return a.future.IsReady() })
	return result
}

func (r *Run) enter(ctx workflow.Context) workflow.Context {
	if r.info == nil {
		r.info = workflow.GetInfo(ctx)
	}
	return workflow.WithValue(ctx, runKey{}, r)
}

// ExecuteWorkflow implements [interceptor.WorkflowInboundInterceptor].
func (r *Run) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	if err := sdkhooks.RegisterCommitQuery(ctx); err != nil {
		r.Fail(err)
	}
	ctx = r.enter(ctx)
	r.header = interceptor.WorkflowHeader(ctx)
	r.sharing.name, _ = temporal.SharedIn(r.header)
	r.root, r.host = ctx, r.config.NewHost(ctx, r)
	r.startOutermost(ctx)
	// An eviction unwinds through here without returning, so nothing below is deferred.
	result, err := r.Next.ExecuteWorkflow(ctx, in)
	r.finish(ctx, err)
	if r.atReturn != nil {
		r.atReturn(ctx, err)
	}
	if r.Replies != nil {
		r.Replies.Returned(ctx, err)
	}
	if r.Values != nil {
		r.Values.Returned(ctx)
	}
	r.handsOn = err == nil || workflow.IsContinueAsNewError(err)
	r.host.Returned(err)
	return result, err
}

// ValidateUpdate implements [interceptor.WorkflowInboundInterceptor].
func (r *Run) ValidateUpdate(ctx workflow.Context, in *interceptor.UpdateInput) error {
	return r.Next.ValidateUpdate(r.enter(ctx), in)
}

// ExecuteUpdate implements [interceptor.WorkflowInboundInterceptor].
func (r *Run) ExecuteUpdate(ctx workflow.Context, in *interceptor.UpdateInput) (any, error) {
	return r.Next.ExecuteUpdate(r.enter(ctx), in)
}

// HandleSignal runs outside the deadlock detector, and its error fails the task under either panic policy.
func (r *Run) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	ctx = r.enter(ctx)
	switch in.SignalName {
	case temporal.BatchSignal:
		return r.channels.handleSignal(in.Arg)
	case sdkhooks.ResultSignal:
		return r.LookAhead()
	case temporal.BindSignal:
		r.restate()
		return r.position.handleSignal(in.Arg)
	}
	r.inSignal = true
	defer func() { r.inSignal = false }()
	return r.Next.HandleSignal(ctx, in)
}

// HandleQuery ends the task if the query is the provider's own.
func (r *Run) HandleQuery(ctx workflow.Context, in *interceptor.HandleQueryInput) (any, error) {
	ctx = r.enter(ctx)
	token := sdkhooks.CommitToken(ctx, in)
	if token == nil {
		return r.Next.HandleQuery(ctx, in)
	}
	r.host.Commit(token, r.Drain())
	// If the server discards this task, the next has the same id.
	for _, p := range r.positions() {
		p.looked = lookPoint{}
	}
	return nil, sdkhooks.ErrCommitAnswer
}
