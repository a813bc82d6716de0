package temporal

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/fault"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// maxCached bounds the runs and namespaces that are remembered. A miss costs a call.
const maxCached = 16 << 10

// A Client is what the provider borrows from one SDK client or replayer.
type Client struct {
	Namespace string
	Logger    log.Logger
	Handler   client.MetricsHandler
	// Converter returns nil for the SDK's default.
	Converter func() converter.DataConverter
	// Outbound is the rest of the client's interceptors. A replayer has none.
	Outbound interceptor.ClientOutboundInterceptor

	// PassesRawValues is set once the converter has been seen to.
	PassesRawValues atomic.Bool

	// conn is learnt from the first call that passes.
	conn atomic.Pointer[grpc.ClientConn]
	// bypassesCodec says that this client has no converter of its own, and one that was derived from it has.
	bypassesCodec atomic.Bool
}

// Connected notes the client's connection.
func (c *Client) Connected(conn *grpc.ClientConn) { c.conn.CompareAndSwap(nil, conn) }

// Connection returns the client's connection, which a lazy client may not have used yet.
func (c *Client) Connection() *grpc.ClientConn {
	if c.conn.Load() == nil && c.Outbound != nil {
		sdkhooks.ShowConnection(c.Outbound)
	}
	return c.conn.Load()
}

func (c *Client) closed() bool {
	conn := c.conn.Load()
	return conn != nil && conn.GetState() == connectivity.Shutdown
}

// Converts reports whether the client has a data converter other than the SDK's.
func (c *Client) Converts() bool {
	dc := c.Converter()
	return dc != nil && dc != converter.GetDefaultDataConverter()
}

// CheckDefault refuses to write with a client that nobody chose, if that could store in plain text what a codec should have had.
func (c *Client) CheckDefault() error {
	if c.bypassesCodec.Load() {
		return fmt.Errorf("%w: the provider's client has no DataConverter, and one derived from it has; choose one with Stream.Via or Provider.ChannelsVia", streambed.ErrInvalid)
	}
	return nil
}

// Metrics returns the client's handler, which tags all with its namespace.
func (c *Client) Metrics() client.MetricsHandler { return cmp.Or(c.Handler, client.MetricsNopHandler) }

// Clients are those of one provider, and what their calls share.
type Clients struct {
	Budget *Budget

	chains     *lru.Cache[string, Chain]
	used       *lru.Cache[string, struct{}]
	namespaces *lru.Cache[Endpoint, describedNamespace]

	mu  sync.Mutex
	all []*Client
}

// NewClients returns an empty set of clients.
func NewClients(budget *Budget) *Clients {
	cs := &Clients{Budget: budget}
	// These fail only on a size below 1.
	cs.chains, _ = lru.New[string, Chain](maxCached)
	cs.used, _ = lru.New[string, struct{}](maxCached)
	cs.namespaces, _ = lru.New[Endpoint, describedNamespace](maxCached)
	return cs
}

// Add keeps a client, and reports true, unless it was derived from one that is kept.
// A program may derive a client for every request, and nothing shows when one of those is closed.
func (cs *Clients) Add(c *Client) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.all = slices.DeleteFunc(cs.all, (*Client).closed)
	conn := c.conn.Load()
	for _, parent := range cs.all {
		if conn != nil && parent.conn.Load() == conn && parent.Namespace == c.Namespace {
			if c.Converts() && !parent.Converts() {
				parent.bypassesCodec.Store(true)
			}
			return false
		}
	}
	cs.all = append(cs.all, c)
	return true
}

// All returns the clients that are kept, oldest first.
func (cs *Clients) All() []*Client {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return slices.Clone(cs.all)
}

// In returns the oldest open client in a namespace. With no namespace, all clients must agree on one.
// One with a converter of its own goes first, so that a client that only starts workflows cannot bypass its codec.
func (cs *Clients) In(namespace string) (found *Client, err error) {
	for _, c := range cs.All() {
		c.Connection()
		if c.closed() || (namespace != "" && c.Namespace != namespace) {
			continue
		}
		if found != nil && c.Namespace != found.Namespace {
			return nil, fmt.Errorf("%w: the provider has clients in namespaces %q and %q; choose one with Stream.Via", streambed.ErrInvalid, found.Namespace, c.Namespace)
		}
		if found == nil || (c.Converts() && !found.Converts()) {
			found = c
		}
	}
	switch {
	case found != nil:
		return found, nil
	case namespace == "":
		return nil, fmt.Errorf("%w: no open client has this provider; put it in client.Options.Plugins, and close that client after its last use", fault.ErrNotOnClient)
	}
	return nil, fmt.Errorf("%w: no open client in namespace %q has this provider", fault.ErrNotOnClient, namespace)
}

// Server returns the way to a namespace over a connection.
func (cs *Clients) Server(conn *grpc.ClientConn, namespace string) Server {
	return Server{Endpoint: Endpoint{conn, namespace}, service: workflowservice.NewWorkflowServiceClient(conn), clients: cs}
}

// ServerOver returns the way to a namespace through a client that need not have the plugin.
func (cs *Clients) ServerOver(service workflowservice.WorkflowServiceClient, namespace string) Server {
	return Server{Endpoint: Endpoint{Namespace: namespace}, service: service, clients: cs}
}

// ServerOf returns the way to a client's namespace.
func (cs *Clients) ServerOf(c *Client) (Server, error) {
	conn := c.Connection()
	if conn == nil || c.closed() {
		return Server{}, fmt.Errorf("%w: the client for namespace %q is closed", fault.ErrNotOnClient, c.Namespace)
	}
	return cs.Server(conn, c.Namespace), nil
}

// ServerIn returns the way to a namespace, through any client.
func (cs *Clients) ServerIn(namespace string) (Server, error) {
	c, err := cs.In(namespace)
	if err != nil {
		return Server{}, err
	}
	return cs.ServerOf(c)
}

// Servers returns the ways to the namespaces of all the open clients.
func (cs *Clients) Servers() (servers []Server) {
	for _, c := range cs.All() {
		if s, err := cs.ServerOf(c); err == nil {
			servers = append(servers, s)
		}
	}
	return servers
}

// Logger returns the oldest client's logger.
func (cs *Clients) Logger() log.Logger {
	if all := cs.All(); len(all) > 0 && all[0].Logger != nil {
		return all[0].Logger
	}
	return log.NewStructuredLogger(slog.Default())
}

// Metrics returns the handler for what belongs to no namespace: like the logger, the oldest client's.
func (cs *Clients) Metrics() client.MetricsHandler {
	if all := cs.All(); len(all) > 0 {
		return all[0].Metrics()
	}
	return client.MetricsNopHandler
}
