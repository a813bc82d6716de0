package sdkhooks

import (
	"context"
	"reflect"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
)

// The SDK shows a plugin neither the client that it is on nor that client's connection.

// Label returns a client interceptor from which [LabelOf] can get label back.
func Label[T any](next interceptor.ClientOutboundInterceptor, label *T) interceptor.ClientOutboundInterceptor {
	return &labelled[T]{interceptor.ClientOutboundInterceptorBase{Next: next}, label}
}

type labelled[T any] struct {
	interceptor.ClientOutboundInterceptorBase
	label *T
}

// labelRequest is not UTF-8, so no activity has this id.
const labelRequest = "streambed\xfflabel"

// A labelHandle carries a label out through a method that makes no call, even on a lazy client.
type labelHandle[T any] struct {
	client.ActivityHandle
	label *T
}

func (l *labelled[T]) GetActivityHandle(in *interceptor.ClientGetActivityHandleInput) client.ActivityHandle {
	if in.ActivityID == labelRequest {
		return labelHandle[T]{label: l.label}
	}
	return l.Next.GetActivityHandle(in)
}

// LabelOf returns a client's [Label], or nil if it has none.
func LabelOf[T any](c client.Client) *T {
	handle, _ := c.GetActivityHandle(client.GetActivityHandleOptions{ActivityID: labelRequest}).(labelHandle[T])
	return handle.label
}

// ShowConnection has a client's gRPC interceptors see one call, and with it the connection, even if the client is lazy.
// A call whose context is already cancelled passes through them all, and reaches no server.
func ShowConnection(outbound interceptor.ClientOutboundInterceptor) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_, _ = outbound.DescribeWorkflow(WithoutMetrics(ctx), &interceptor.ClientDescribeWorkflowInput{WorkflowID: "streambed"})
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
