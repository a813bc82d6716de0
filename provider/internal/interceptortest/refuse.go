// Package interceptortest has the interceptors that the tests of several packages use.
package interceptortest

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
)

// RefuseRetries fails every attempt but the first before it runs.
type RefuseRetries struct {
	interceptor.WorkerInterceptorBase
}

// InterceptActivity implements [interceptor.WorkerInterceptor].
func (*RefuseRetries) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &refusal{interceptor.ActivityInboundInterceptorBase{Next: next}}
}

type refusal struct {
	interceptor.ActivityInboundInterceptorBase
}

func (r *refusal) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	if activity.GetInfo(ctx).Attempt > 1 {
		return nil, errors.New("over quota")
	}
	return r.Next.ExecuteActivity(ctx, in)
}
