package sdkhooks_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// A labeller is a client's interceptor, its label and its gRPC interceptor.
type labeller struct {
	interceptor.ClientInterceptorBase
	outbound interceptor.ClientOutboundInterceptor
	calls    journal[call]
	metrics  counters
}

type call struct {
	conn          *grpc.ClientConn
	authorization []string
	code          codes.Code
}

func (l *labeller) InterceptClient(next interceptor.ClientOutboundInterceptor) interceptor.ClientOutboundInterceptor {
	l.outbound = next
	return sdkhooks.Label(next, l)
}

func (l *labeller) intercept(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	err := invoke(ctx, method, req, reply, conn, opts...)
	headers, _ := metadata.FromOutgoingContext(ctx)
	l.calls.add(call{conn, headers.Get("authorization"), status.Code(err)})
	return err
}

// counters notes the name of each counter that is asked for.
type counters struct {
	client.MetricsHandler
	names journal[string]
}

func (c *counters) WithTags(map[string]string) client.MetricsHandler { return c }

func (c *counters) Counter(name string) client.MetricsCounter {
	c.names.add(name)
	return c.MetricsHandler.Counter(name)
}

func newLazyClient(t *testing.T) (client.Client, *labeller) {
	l := &labeller{metrics: counters{MetricsHandler: client.MetricsNopHandler}}
	options := server.ClientOptions()
	options.Interceptors, options.MetricsHandler = []interceptor.ClientInterceptor{l}, &l.metrics
	options.Credentials = client.NewAPIKeyStaticCredentials("made-up")
	options.ConnectionOptions = client.ConnectionOptions{TLSDisabled: true, DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(l.intercept)}}
	c, err := client.NewLazyClient(options)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c, l
}

func TestLabelOfALazyClientMakesNoCall(t *testing.T) {
	t.Parallel()
	c, l := newLazyClient(t)
	require.Same(t, l, sdkhooks.LabelOf[labeller](c))
	require.Empty(t, l.calls.all())

	require.Nil(t, sdkhooks.LabelOf[string](c))
	require.Nil(t, sdkhooks.LabelOf[labeller](dial(t, server)))
	_, err := c.DescribeWorkflow(testContext(t), "absent", "")
	require.ErrorContains(t, err, "not found", "a user's call passes the label")
}

func TestShowConnectionOfALazyClient(t *testing.T) {
	t.Parallel()
	_, l := newLazyClient(t)
	sdkhooks.ShowConnection(l.outbound)
	calls := l.calls.all()
	require.Len(t, calls, 1)
	require.Equal(t, codes.Canceled, calls[0].code)
	require.Empty(t, l.metrics.names.all())

	_, err := workflowservice.NewWorkflowServiceClient(calls[0].conn).DescribeNamespace(testContext(t), &workflowservice.DescribeNamespaceRequest{Namespace: server.Namespace})
	require.NoError(t, err)
}

func TestWithoutMetricsKeepsTheCredentials(t *testing.T) {
	t.Parallel()
	c, l := newLazyClient(t)
	describe := func(ctx context.Context) {
		_, err := c.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: server.Namespace})
		require.NoError(t, err)
	}
	describe(sdkhooks.WithoutMetrics(testContext(t)))
	require.Empty(t, l.metrics.names.all())
	require.Equal(t, []string{"Bearer made-up"}, l.calls.all()[0].authorization)

	describe(testContext(t))
	require.Contains(t, l.metrics.names.all(), "temporal_request")
}
