package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/access"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote/internal/wire"
)

// Errors to match with [errors.Is]. A call that gets one is not tried again.
var (
	// ErrDenied says that the server does not know the client's token, or that the token may only read.
	ErrDenied = errors.New("streambed: access denied")
	// ErrOtherStore says that the address now leads to a store other than the one that was dialled.
	ErrOtherStore = errors.New("streambed: the server has another store")
	// ErrInDoubt says that the connection was lost during a write, and that there is
	// no telling whether it landed: it was not safe to send again, or a refusal of
	// the second try could have come after the first had landed.
	ErrInDoubt = errors.New("streambed: the connection was lost, and the write may have landed")
)

// Options are the settings of a [Client]. The zero value suits a server on loopback with no tokens.
type Options struct {
	// Token is one of the server's. A provider needs one that may write.
	Token string
	// TLS, if set, is used for any address. Otherwise loopback is dialled without
	// TLS, and any other address with it, trusting the system's roots.
	TLS *tls.Config
	// Plaintext turns TLS off for any address, as when a service mesh provides it.
	Plaintext bool
	// Logger is told when calls wait for the server. Nil means [slog.Default].
	Logger *slog.Logger
}

// A Client is a [streambed.Store] that another process serves. One is enough for a whole process.
type Client struct {
	address string
	headers headers
	conn    *grpc.ClientConn
	rpc     wire.StoreClient
	// tunnel is set if the address is a proxy's. It then makes the connections of conn.
	tunnel *tunnelDialer

	log      *slog.Logger
	warnings rate.Sometimes

	// open ends at Close, with [streambed.ErrStoreClosed] as its cause.
	open       context.Context
	close      context.CancelCauseFunc
	background sync.WaitGroup

	// name tells the server which earlier pipes a new one replaces.
	name string
	mu   sync.Mutex
	pipe *pipe
}

var _ protocol.Store = (*Client)(nil)

// Dial connects to the store served at "host:port". It fails at once if the
// server cannot be reached; after that, calls wait through an outage.
func Dial(ctx context.Context, address string, options Options) (*Client, error) {
	c := &Client{
		address: address, headers: headers{token: options.Token}, name: rand.Text(),
		log: cmp.Or(options.Logger, slog.Default()), warnings: rate.Sometimes{Interval: 10 * time.Second},
	}
	c.open, c.close = context.WithCancelCause(context.Background())
	if err := c.connect(ctx, &options); err != nil {
		return nil, fmt.Errorf("connecting to the store at %s: %w", address, err)
	}
	return c, nil
}

func (c *Client) connect(ctx context.Context, options *Options) error {
	host, port, err := net.SplitHostPort(c.address)
	switch {
	case err != nil:
		return fmt.Errorf("%w: give the address as host:port: %w", streambed.ErrInvalid, err)
	case options.Plaintext && options.TLS != nil:
		return fmt.Errorf("%w: set TLS or Plaintext, not both", streambed.ErrInvalid)
	case options.Token != "":
		if err := access.ValidateToken(options.Token); err != nil {
			return err
		}
	}
	host = cmp.Or(host, "127.0.0.1")
	security := credentials.NewTLS(options.TLS)
	if loopback := host == "localhost" || net.ParseIP(host).IsLoopback(); options.Plaintext || (loopback && options.TLS == nil) {
		security = insecure.NewCredentials()
	}
	// Passthrough looks the name up at every try, so a server that moves is found as soon as DNS has it.
	target := "passthrough:///" + net.JoinHostPort(host, port)
	detector := &proxyDetector{TransportCredentials: security}
	if err := c.use(target, grpc.WithTransportCredentials(detector)); err != nil {
		return err
	}
	var header metadata.MD
	found, err := c.rpc.Identify(ctx, new(emptypb.Empty), grpc.Header(&header))
	c.headers.store = found.GetStore()
	if err == nil && detector.isProxy(header) {
		err = c.useTunnel(ctx, target)
	}
	// Any token may call Identify, but a server of version 1 takes a method that it does not know for a write.
	if code := status.Code(err); code == codes.Unimplemented || code == codes.PermissionDenied {
		err = fmt.Errorf("streambed: %w: the server does not speak version 2 of the streambed protocol; if it is a streambed server, upgrade it: %s",
			errors.ErrUnsupported, status.Convert(err).Message())
	}
	if err != nil {
		var again bool
		if again, err = interpret(c.tunnel.explain(err)); again {
			err = fmt.Errorf("%w; check that the server runs, and that both sides use TLS or neither does", err)
		}
		return errors.Join(cmp.Or(ctx.Err(), err), c.Close())
	}
	return nil
}

// useTunnel moves the client's calls into a tunnel, for which it keeps the channel to the proxy.
func (c *Client) useTunnel(ctx context.Context, target string) error {
	dialer := &tunnelDialer{open: c.open, proxy: c.conn}
	if err := c.use(target, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(dialer.dial)); err != nil {
		return err
	}
	c.tunnel = dialer
	_, err := c.rpc.Identify(ctx, new(emptypb.Empty))
	return err
}

// use makes the channel on which the client's calls go. It connects at the first call.
func (c *Client) use(target string, transport ...grpc.DialOption) error {
	conn, err := grpc.NewClient(target, append(transport,
		grpc.WithPerRPCCredentials(&c.headers),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstRetry, MaxDelay: longestRetry, Multiplier: 1.6, Jitter: 0.2},
			MinConnectTimeout: handshakeTimeout,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout, PermitWithoutStream: true}),
		grpc.WithStaticStreamWindowSize(streamWindowBytes), grpc.WithStaticConnWindowSize(connectionWindowBytes),
		// Errors travel in headers. gRPC's own retries would keep a copy of every append.
		grpc.WithMaxHeaderListSize(1<<20), grpc.WithDisableRetry(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)))...)
	if err == nil {
		c.conn, c.rpc = conn, wire.NewStoreClient(conn)
	}
	return err
}

// ID implements [streambed.Store].
func (c *Client) ID() streambed.StoreID { return streambed.StoreID(c.headers.store) }

// Close implements [streambed.Store]. It leaves the served store open.
func (c *Client) Close() (err error) {
	c.mu.Lock()
	if c.open.Err() == nil {
		c.close(streambed.ErrStoreClosed)
		err = c.conn.Close()
		if c.tunnel != nil {
			err = errors.Join(err, c.tunnel.proxy.Close())
		}
	}
	c.mu.Unlock()
	c.background.Wait()
	return err
}

// headers go with every call.
type headers struct{ token, store string }

func (h *headers) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{tokenHeader: "Bearer " + h.token, storeHeader: h.store}, nil
}

// RequireTransportSecurity is false because Dial has decided that.
func (*headers) RequireTransportSecurity() bool { return false }
