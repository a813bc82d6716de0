package provider

import (
	"context"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"

	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A link is a provider's hold on one client or replayer. It is that one's outermost interceptor.
type link struct {
	interceptor.InterceptorBase
	p          *Provider
	client     *temporal.Client
	dialOption grpc.DialOption
	runs       runstate.Config
}

func (p *Provider) newLink() *link {
	client := new(temporal.Client)
	runs := runstate.Config{Process: p.process, Client: client, Source: p.source, Hooks: runstate.Hooks(p.options.hooks), NewHost: p.newHost}
	return &link{p: p, client: client, runs: runs}
}

func (l *link) InterceptClient(next interceptor.ClientOutboundInterceptor) interceptor.ClientOutboundInterceptor {
	l.client.Outbound = next
	return sdkhooks.Label(next, l)
}

func (l *link) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return runstate.New(&l.runs, next)
}

// interceptRPC sees every call on the client's connection.
func (l *link) interceptRPC(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	l.client.Connected(conn)
	return l.p.committer.Intercept(ctx, conn, req, reply, func(req any) error {
		return l.p.reconciler.Intercept(conn, req, func() error { return invoke(ctx, method, req, reply, conn, opts...) })
	})
}
