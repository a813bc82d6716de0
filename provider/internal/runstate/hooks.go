package runstate

import (
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"
)

// Hooks are workflow code that runs around every run.
type Hooks struct {
	Start  func(ctx workflow.Context)
	Finish func(ctx workflow.Context, err error)
}

// Hooks run inside the user's interceptors, and so have their context. Tasks of version 1
// ran them outside, and a replay of one must too, since both may issue commands.
type hookState struct{ started, finished bool }

// HookInterceptor runs the hooks. It goes after all other interceptors.
type HookInterceptor struct {
	interceptor.WorkerInterceptorBase
}

// InterceptWorkflow implements [interceptor.WorkerInterceptor].
func (*HookInterceptor) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &innermost{interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type innermost struct {
	interceptor.WorkflowInboundInterceptorBase
}

func (i *innermost) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	r := Of(ctx)
	// The run's own coroutine passes through the user's interceptors too, and they expect their values.
	r.root = ctx
	r.start(ctx)
	result, err := i.Next.ExecuteWorkflow(ctx, in)
	if !r.inVersion1Task() {
		r.finish(ctx, err)
	}
	return result, err
}

func (r *Run) startOutermost(ctx workflow.Context) {
	if hooks := r.config.Hooks; (hooks.Start != nil || hooks.Finish != nil) && r.inVersion1Task() {
		r.start(ctx)
	}
}

func (r *Run) start(ctx workflow.Context) {
	if r.hooks.started {
		return
	}
	r.hooks.started = true
	if start := r.config.Hooks.Start; start != nil {
		start(ctx)
	}
}

func (r *Run) finish(ctx workflow.Context, err error) {
	if !r.hooks.started || r.hooks.finished {
		return
	}
	r.hooks.finished = true
	if finish := r.config.Hooks.Finish; finish != nil {
		finish(ctx, err)
	}
}
