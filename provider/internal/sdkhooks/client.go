package sdkhooks

import (
	"context"
	"reflect"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
)

// The SDK shows a plugin neither the client that it is on nor that client's connection. But a call
// whose context is already cancelled still passes through every interceptor, and reaches no server.

func canceled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// Label returns a client interceptor from which [LabelOf] can get label back.
func Label[T any](next interceptor.ClientOutboundInterceptor, label *T) interceptor.ClientOutboundInterceptor {
	return &labelled[T]{interceptor.ClientOutboundInterceptorBase{Next: next}, label}
}

type labelled[T any] struct {
	interceptor.ClientOutboundInterceptorBase
	label *T
}

type labelKey struct{}

func (l *labelled[T]) DescribeWorkflow(ctx context.Context, in *interceptor.ClientDescribeWorkflowInput) (*interceptor.ClientDescribeWorkflowOutput, error) {
	if found, ok := ctx.Value(labelKey{}).(**T); ok {
		*found = l.label
		return nil, ctx.Err()
	}
	return l.Next.DescribeWorkflow(ctx, in)
}

// LabelOf returns a client's [Label], or nil if it has none.
func LabelOf[T any](c client.Client) (label *T) {
	_, _ = c.DescribeWorkflow(context.WithValue(canceled(), labelKey{}, &label), "streambed", "")
	return label
}

// ShowConnection has a client's gRPC interceptors see one call, and with it the connection, even if the client is lazy.
func ShowConnection(outbound interceptor.ClientOutboundInterceptor) {
	_, _ = outbound.DescribeWorkflow(WithoutMetrics(canceled()), &interceptor.ClientDescribeWorkflowInput{WorkflowID: "streambed"})
}

// WithoutMetrics keeps the gRPC calls that are made with the context out of the SDK's request metrics.
//
// The calls cannot go around the SDK's interceptors, which also add the client's credentials. But the one
// for metrics takes its handler from the context. Its key has an internal type, so that is matched by name.
func WithoutMetrics(ctx context.Context) context.Context { return unmetered{ctx} }

type unmetered struct{ context.Context }

func (c unmetered) Value(key any) any {
	if t := reflect.TypeOf(key); t != nil && t.Name() == "HandlerContextKey" && t.PkgPath() == "go.temporal.io/sdk/internal/common/metrics" {
		return client.MetricsNopHandler
	}
	return c.Context.Value(key)
}
