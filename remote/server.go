package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/stats"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/access"
	"github.com/streambed/streambed/internal/inflight"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote/internal/wire"
)

const (
	defaultMaxWaiting = 100_000
	// spareStreams is how many calls a connection may have besides those that wait.
	spareStreams = 10_000
	// requestWindowBytes is what a call can send before the server reads it, so it is what a call that waits for memory holds.
	// gRPC widens the window for a message that is being read.
	requestWindowBytes = 64 << 10
	// stopGrace is how long calls get to finish. Only a peer that has stalled needs it all.
	stopGrace = 2 * time.Second
)

// ServerOptions are the settings of a [Server]. The zero value serves loopback alone.
type ServerOptions struct {
	// Access holds the tokens, TLS and the bound on connections.
	Access access.Config
	// MaxWaiting bounds the calls that wait, such as Follow, of all clients together. One
	// more gets a [*streambed.LimitError]. 0 means 100,000.
	MaxWaiting int
	// MemoryBytes is the budget for requests and answers in flight. Past it a call waits. 0 means 160 MiB, and less
	// than 16 MiB counts as that. The servers and HTTP handlers of a process that set the same value share one budget,
	// so none of those may be another's store.
	MemoryBytes int64
	// ScratchDir is where a backup is kept while it is sent. On the store's own
	// filesystem it takes next to no time or space. Empty means [os.TempDir].
	ScratchDir string
	// Logger is told of refused callers, and never of a token or a record. Nil means [slog.Default].
	Logger *slog.Logger

	// These see each call that Access lets in, with its gRPC code. A client's
	// appends are all one call; to count them, wrap the store.
	UnaryInterceptors  []grpc.UnaryServerInterceptor
	StreamInterceptors []grpc.StreamServerInterceptor
	StatsHandler       stats.Handler
	// Refused, if set, is told of each call that those do not see: one refused for its
	// token or its version, or meant for another store. The call's connection waits for it.
	Refused func(codes.Code)
}

// A Server serves one store.
type Server struct {
	store    protocol.Store
	options  ServerOptions
	listener net.Listener
	tunnels  *tunnelListener
	grpc     *grpc.Server
	budget   *inflight.Budget
	warnings rate.Sometimes

	// serving ends when the server begins to stop, and stopped is closed when it has.
	serving context.Context
	stop    context.CancelFunc
	stopped chan struct{}
	err     error

	waiting atomic.Int64
	// backup is held, by a send, while one is kept in the scratch directory.
	backup chan struct{}
	mu     sync.Mutex
	// intakes holds each client's newest Append call.
	intakes map[string]*intake
	// dispatchers holds each Deliveries call, by its name.
	dispatchers sync.Map
}

// Serve serves store at "host:port", in the background, until Close. With no host
// it listens on loopback; [access.Config.Listen] says what any other address needs.
// The context bounds only the start. The caller closes the store after the server.
func Serve(ctx context.Context, store streambed.Store, address string, options ServerOptions) (*Server, error) {
	listener, err := options.Access.Listen(ctx, address)
	if err != nil {
		return nil, err
	}
	return ServeListener(store, listener, options)
}

// ServeListener is [Serve] on a listener that options.Access.Listen has opened, as before
// the store is. Clients that connect meanwhile wait. It closes the listener, even if it fails.
func ServeListener(store streambed.Store, listener net.Listener, options ServerOptions) (*Server, error) {
	whole, err := protocol.Of(store)
	switch {
	case err != nil:
		return nil, errors.Join(err, listener.Close())
	case options.MaxWaiting < 0 || options.MaxWaiting > math.MaxInt32-spareStreams:
		return nil, errors.Join(fmt.Errorf("%w: MaxWaiting is %d", streambed.ErrInvalid, options.MaxWaiting), listener.Close())
	case options.MemoryBytes < 0:
		return nil, errors.Join(fmt.Errorf("%w: MemoryBytes is negative", streambed.ErrInvalid), listener.Close())
	}
	options.MaxWaiting, options.Logger = cmp.Or(options.MaxWaiting, defaultMaxWaiting), cmp.Or(options.Logger, slog.Default())
	s := &Server{
		store: whole, options: options, budget: inflight.Shared(options.MemoryBytes), listener: listener, warnings: rate.Sometimes{Interval: 10 * time.Second},
		stopped: make(chan struct{}), backup: make(chan struct{}, 1), intakes: map[string]*intake{},
	}
	s.serving, s.stop = context.WithCancel(context.Background())
	s.tunnels = newTunnelListener(listener.Addr())
	s.grpc = grpc.NewServer(s.grpcOptions()...)
	wire.RegisterStoreServer(registrar{s}, service{Server: s})
	go s.run(s.registerHealth())
	return s, nil
}

func (s *Server) grpcOptions() []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.InTapHandle(s.admit),
		grpc.Creds(connCredentials{insecure.NewCredentials()}), grpc.ForceServerCodecV2(newHeldCodec()),
		grpc.ConnectionTimeout(handshakeTimeout), grpc.MaxHeaderListSize(64 << 10), grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.MaxConcurrentStreams(uint32(s.options.MaxWaiting + spareStreams)),
		grpc.StaticStreamWindowSize(requestWindowBytes), grpc.StaticConnWindowSize(connectionWindowBytes),
		// A connection that makes no call does not keep its place under the bound for ever.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout, MaxConnectionIdle: 5 * time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter / 2, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
	}
	if s.options.StatsHandler != nil {
		options = append(options, grpc.StatsHandler(s.options.StatsHandler))
	}
	return options
}

func (s *Server) run(watchHealth func()) {
	var all sync.WaitGroup
	all.Go(watchHealth)
	all.Go(s.serveTunnels)
	all.Go(func() {
		if err := s.grpc.Serve(s.listener); !errors.Is(err, grpc.ErrServerStopped) {
			s.err = err
		}
		s.stop()
	})
	<-s.serving.Done()
	impatient := time.AfterFunc(stopGrace, s.grpc.Stop)
	s.grpc.GracefulStop()
	impatient.Stop()
	all.Wait()
	close(s.stopped)
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Wait returns once the server has stopped: nil after Close, or else the error of its listener.
func (s *Server) Wait() error {
	<-s.stopped
	return s.err
}

// Close stops the server, and returns when it no longer uses the store. Calls
// under way get two seconds to finish, and those that wait for records end at
// once. Clients carry on with the next server at this address.
func (s *Server) Close() error {
	s.stop()
	return s.Wait()
}
