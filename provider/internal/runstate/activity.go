package runstate

import (
	"slices"
	"strconv"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/outcome"
)

// A runningActivity is one that the workflow has started.
type runningActivity struct {
	ctx    workflow.Context
	future workflow.Future
}

// hasAbandoned reports whether the task has cancelled an activity without waiting for it. The task's commit will fence that one.
func (r *Run) hasAbandoned() bool {
	return slices.ContainsFunc(r.abandonable, func(a runningActivity) bool { return a.ctx.Err() != nil })
}

// Init implements [interceptor.WorkflowInboundInterceptor].
func (r *Run) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return r.Next.Init(&outbound{WorkflowOutboundInterceptorBase: interceptor.WorkflowOutboundInterceptorBase{Next: next}, run: r})
}

// outbound puts in headers what History would not otherwise say: what an activity's verdict needs, and which stream is shared.
type outbound struct {
	interceptor.WorkflowOutboundInterceptorBase
	run        *Run
	localCalls int
}

func (o *outbound) ExecuteActivity(ctx workflow.Context, activityType string, args ...any) workflow.Future {
	o.run.handOnShared(ctx)
	if workflow.GetActivityOptions(ctx).WaitForCancellation {
		outcome.MarkWaits(interceptor.WorkflowHeader(ctx))
		return o.Next.ExecuteActivity(ctx, activityType, args...)
	}
	future := o.Next.ExecuteActivity(ctx, activityType, args...)
	o.run.abandonable = append(o.run.abandonable, runningActivity{ctx, future})
	return future
}

func (o *outbound) ExecuteLocalActivity(ctx workflow.Context, activityType string, args ...any) workflow.Future {
	o.run.handOnShared(ctx)
	o.localCalls++
	outcome.LocalCall{Number: o.localCalls, Scheduled: workflow.Now(ctx).UnixMicro()}.Mark(interceptor.WorkflowHeader(ctx))
	future := o.Next.ExecuteLocalActivity(ctx, activityType, args...)
	producer := outcome.LocalProducer(workflow.GetInfo(ctx).WorkflowExecution.RunID, strconv.Itoa(o.localCalls))
	// Only a codec could read its outcome from History, so the verdict comes from its future. A replay gives it again.
	workflow.Go(ctx, func(ctx workflow.Context) {
		if err := future.Get(ctx, nil); err != nil {
			o.run.localVerdicts = append(o.run.localVerdicts, protocol.Verdict{Producer: producer, Outcome: outcome.Of(err)})
		}
	})
	return future
}
