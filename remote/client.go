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
	"sync/atomic"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/access"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote/internal/wire"
)

// Errors to match with [errors.Is]. A call that gets one is not tried again.
var (
	// ErrDenied says that the server does not know the client's token, or that the token may only read.
	ErrDenied = errors.New("streambed: access denied")
	// ErrOtherStore says that the address now leads to a store other than the one that the client first reached.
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
	// MustConnect makes Dial fail if the server is away, so that a mistyped address is an error.
	MustConnect bool
	// Logger is told when calls wait for the server. Nil means [slog.Default].
	Logger *slog.Logger
}

// A Client is a [streambed.Store] that another process serves. One is enough for a whole process.
type Client struct {
	// address is as it was given, and target has a host.
	address, target string
	token           string
	security        credentials.TransportCredentials
	rpc             wire.StoreClient
	// link is set once, at the first contact. Until then, noLink says why the last try failed.
	link   atomic.Pointer[link]
	noLink atomic.Pointer[contactError]

	log                *slog.Logger
	warnings, refusals rate.Sometimes

	// open ends at Close, with [streambed.ErrStoreClosed] as its cause.
	open       context.Context
	close      context.CancelCauseFunc
	background sync.WaitGroup

	// name tells the server which earlier pipes a new one replaces.
	name string
	mu   sync.Mutex
	pipe *pipe
	// receiver is opened by the first Follow.
	receiver *receiver
}

var _ protocol.Store = (*Client)(nil)

// Dial connects to the store served at "host:port". It fails if the server refuses the client's token, TLS or version.
//
// If the server is away, Dial logs a warning and returns within 3 seconds. The client goes on
// trying in the background, and its calls wait as in any outage. A refusal that comes then fails them.
func Dial(ctx context.Context, address string, options Options) (*Client, error) {
	c := &Client{address: address, token: options.Token, name: rand.Text(), log: cmp.Or(options.Logger, slog.Default())}
	if err := c.configure(&options); err != nil {
		return nil, fmt.Errorf("connecting to the store at %s: %w", address, err)
	}
	c.rpc = wire.NewStoreClient(linkConn{c})
	c.warnings.Interval, c.refusals.Interval = warnEvery, warnEvery
	c.open, c.close = context.WithCancelCause(context.Background())

	timeout := firstTryTimeout
	if options.MustConnect {
		timeout = handshakeTimeout
	}
	trying, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch failure := c.contact(trying); {
	case failure == nil:
	case !failure.away:
		return nil, errors.Join(failure.error, c.Close())
	case options.MustConnect || ctx.Err() != nil:
		return nil, errors.Join(fmt.Errorf("connecting to the store at %s: %w", address, cmp.Or(ctx.Err(), failure.error)), c.Close())
	default:
		c.warnUnavailable(failure.error)
		c.background.Go(c.contactLoop)
	}
	return c, nil
}

// configure checks the address and the options, and chooses whether to use TLS.
func (c *Client) configure(options *Options) error {
	host, port, err := net.SplitHostPort(c.address)
	switch {
	case err != nil:
		return fmt.Errorf("%w: give the address as host:port: %w", streambed.ErrInvalid, err)
	case !isPort(port):
		return fmt.Errorf("%w: give the address as host:port; %q is no port", streambed.ErrInvalid, port)
	case options.Plaintext && options.TLS != nil:
		return fmt.Errorf("%w: set TLS or Plaintext, not both", streambed.ErrInvalid)
	case options.Token != "":
		if err := access.ValidateToken(options.Token); err != nil {
			return err
		}
	}
	host = cmp.Or(host, "127.0.0.1")
	c.target, c.security = net.JoinHostPort(host, port), credentials.NewTLS(options.TLS)
	if loopback := host == "localhost" || net.ParseIP(host).IsLoopback(); options.Plaintext || (loopback && options.TLS == nil) {
		c.security = insecure.NewCredentials()
	}
	return nil
}

// isPort takes a number, or the name of a service.
func isPort(port string) bool {
	number, err := net.DefaultResolver.LookupPort(context.Background(), "tcp", port)
	return err == nil && number != 0
}

// ID implements [streambed.Store].
func (c *Client) ID() streambed.StoreID {
	if l := c.link.Load(); l != nil {
		return streambed.StoreID(l.store)
	}
	return ""
}

// Close implements [streambed.Store]. It leaves the served store open.
func (c *Client) Close() error {
	c.mu.Lock()
	wasOpen := c.open.Err() == nil
	c.close(streambed.ErrStoreClosed)
	c.mu.Unlock()
	// The first contact may be about to make a link.
	c.background.Wait()
	if l := c.link.Load(); l != nil && wasOpen {
		return l.close()
	}
	return nil
}
