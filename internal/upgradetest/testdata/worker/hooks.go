package main

import (
	"time"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider"
)

// The hooks and the interceptor issue different commands, so a replay fails if it runs them in the wrong order.

var hooks = provider.WithHooks(provider.Hooks{
	Start:  func(ctx workflow.Context) { hook(ctx, "start") },
	Finish: func(ctx workflow.Context, _ error) { hook(ctx, "finish") },
})

func isHooked(ctx workflow.Context) bool { return workflow.GetInfo(ctx).WorkflowType.Name == "Hooked" }

func hook(ctx workflow.Context, name string) {
	if !isHooked(ctx) {
		return
	}
	if ctx.Value(observerKey{}) != nil {
		name += " inside"
	}
	workflow.NewTimer(ctx, time.Hour)
	must(Notes.Publish(ctx, name))
}

// An observer is an interceptor that is told of every echo.
type observer struct {
	interceptor.WorkerInterceptorBase
	observe func(workflowID, echo string)
}

type observerKey struct{}

func (o *observer) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &observedRun{interceptor.WorkflowInboundInterceptorBase{Next: next}, o}
}

type observedRun struct {
	interceptor.WorkflowInboundInterceptorBase
	observer *observer
}

func (r *observedRun) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	mark(ctx, "enter")
	result, err := r.Next.ExecuteWorkflow(workflow.WithValue(ctx, observerKey{}, r.observer), in)
	mark(ctx, "exit")
	return result, err
}

func mark(ctx workflow.Context, name string) {
	if isHooked(ctx) {
		must(workflow.UpsertMemo(ctx, map[string]any{name: true}))
		must(Notes.Publish(ctx, name))
	}
}
