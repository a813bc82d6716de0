package provider

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// A link is a provider's hold on one client or replayer. It is that one's
// interceptor, and borrows its connection, converter, logger and metrics handler.
type link struct {
	interceptor.InterceptorBase
	p          *Provider
	dialOption grpc.DialOption

	namespace string
	logger    log.Logger
	handler   client.MetricsHandler
	converter func() converter.DataConverter
	outbound  interceptor.ClientOutboundInterceptor
	// conn is learnt from the first call that passes: the SDK shows a plugin neither the client nor its connection.
	conn atomic.Pointer[grpc.ClientConn]
	// bypasses says that this client has no converter of its own, and one that was derived from it has.
	bypasses atomic.Bool
	// test takes the place of the connection in the SDK's test environments.
	test *testHost
}

func (l *link) InterceptClient(next interceptor.ClientOutboundInterceptor) interceptor.ClientOutboundInterceptor {
	l.outbound = next
	return &linkFinder{interceptor.ClientOutboundInterceptorBase{Next: next}, l}
}

// A linkFinder lets linkOf ask a client for its link.
type linkFinder struct {
	interceptor.ClientOutboundInterceptorBase
	link *link
}

type linkKey struct{}

func (f *linkFinder) DescribeWorkflow(ctx context.Context, in *interceptor.ClientDescribeWorkflowInput) (*interceptor.ClientDescribeWorkflowOutput, error) {
	if found, ok := ctx.Value(linkKey{}).(**link); ok {
		*found = f.link
		return nil, ctx.Err()
	}
	return f.Next.DescribeWorkflow(ctx, in)
}

// canceled is for calls that should pass through interceptors and reach no server.
func canceled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// linkOf returns the link of a client, or nil if it has no provider.
func linkOf(c client.Client) (l *link) {
	_, _ = c.DescribeWorkflow(context.WithValue(canceled(), linkKey{}, &l), "streambed", "")
	return l
}

// connection returns the client's connection, which a lazy client may not have used yet.
func (l *link) connection() *grpc.ClientConn {
	if l.conn.Load() == nil && l.outbound != nil {
		_, _ = l.outbound.DescribeWorkflow(canceled(), &interceptor.ClientDescribeWorkflowInput{WorkflowID: "streambed"})
	}
	return l.conn.Load()
}

func (l *link) closed() bool {
	conn := l.conn.Load()
	return conn != nil && conn.GetState() == connectivity.Shutdown
}

// converts reports whether the client has a data converter other than the SDK's.
func (l *link) converts() bool {
	dc := l.converter()
	return dc != nil && dc != converter.GetDefaultDataConverter()
}

// checkGuess refuses to write with a client that nobody chose, if that could store in plain text what a codec should have had.
func (l *link) checkGuess() error {
	if l.bypasses.Load() {
		return fmt.Errorf("%w: the provider's client has no DataConverter, and one derived from it has; choose one with Stream.Via or Provider.ChannelsVia", streambed.ErrInvalid)
	}
	return nil
}

// server returns the way to the link's namespace.
func (l *link) server() (server, error) {
	conn := l.connection()
	if l.test != nil {
		return l.p.server(nil, l.namespace), nil
	}
	if conn == nil || l.closed() {
		return server{}, fmt.Errorf("%w: the client for namespace %q is closed", ErrNotOnClient, l.namespace)
	}
	return l.p.server(conn, l.namespace), nil
}

func (p *Provider) addLink(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links = slices.DeleteFunc(p.links, (*link).closed)
	// A program may derive a client for every request, and nothing shows when one of those is closed.
	parent := slices.IndexFunc(p.links, func(old *link) bool {
		return old.namespace == l.namespace && old.conn.Load() == l.conn.Load() && l.conn.Load() != nil
	})
	if parent < 0 {
		p.links = append(p.links, l)
		flow.Nudge(p.sweep)
	} else if l.converts() && !p.links[parent].converts() {
		p.links[parent].bypasses.Store(true)
	}
	p.startSweeper.Do(func() {
		p.spawnLocked(p.sweepLoop)
		p.spawnLocked(p.reviewLoop)
	})
}

func (p *Provider) allLinks() []*link {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.links)
}

// linkFor returns the oldest open client in a namespace. With no namespace, all clients must agree on one.
// One with a converter of its own goes first, so that a client that only starts workflows cannot bypass its codec.
func (p *Provider) linkFor(namespace string) (found *link, err error) {
	for _, l := range p.allLinks() {
		if l.connection(); l.closed() || (namespace != "" && l.namespace != namespace) {
			continue
		}
		if found != nil && l.namespace != found.namespace {
			return nil, fmt.Errorf("%w: the provider has clients in namespaces %q and %q; choose one with Stream.Via", streambed.ErrInvalid, found.namespace, l.namespace)
		}
		if found == nil || (l.converts() && !found.converts()) {
			found = l
		}
	}
	if found == nil && namespace == "" {
		return nil, fmt.Errorf("%w: no open client has this provider; put it in client.Options.Plugins, and close that client after its last use", ErrNotOnClient)
	} else if found == nil {
		return nil, fmt.Errorf("%w: no open client in namespace %q has this provider", ErrNotOnClient, namespace)
	}
	return found, nil
}

func (p *Provider) serverFor(namespace string) (server, error) {
	l, err := p.linkFor(namespace)
	if err != nil {
		return server{}, err
	}
	return l.server()
}

func (p *Provider) logger() log.Logger {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.links) == 0 || p.links[0].logger == nil {
		return log.NewStructuredLogger(slog.Default())
	}
	return p.links[0].logger
}
