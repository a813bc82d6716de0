package access

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/net/netutil"
)

// The refusals of an address other than loopback.
var (
	// ErrNeedsToken refuses to let other machines in without a token.
	ErrNeedsToken = errors.New("an address other than loopback needs a token")
	// ErrNeedsTLS refuses to take tokens and records from other machines in the clear.
	ErrNeedsTLS = errors.New("an address other than loopback needs TLS, or the opt-out for use behind a proxy")
)

// Listen opens a TCP listener on "host:port". With no host it listens on
// loopback; name 0.0.0.0 or [::] for every interface. An address other than
// loopback is refused before it is bound, unless c meets [ErrNeedsToken] and [ErrNeedsTLS].
//
// With TLS set the listener's connections are already [*tls.Conn], offering
// HTTP/2 and HTTP/1.1, so pass it to a server's Serve and not its ServeTLS.
// The server must still call [Config.Check] on each request.
func (c Config) Listen(ctx context.Context, address string) (net.Listener, error) {
	if err := c.validate(); err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("access: give the address as host:port, or :port for loopback: %w", err)
	}
	// Control sees the address that a name resolved to, so no second lookup can differ from the one checked.
	config := net.ListenConfig{Control: func(_, resolved string, _ syscall.RawConn) error { return c.allow(resolved) }}
	listener, err := config.Listen(ctx, "tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return nil, fmt.Errorf("access: %w", err)
	}
	listener = netutil.LimitListener(listener, cmp.Or(c.MaxConnections, DefaultMaxConnections))
	if c.TLS == nil {
		return listener, nil
	}
	secure := c.TLS.Clone()
	if len(secure.NextProtos) == 0 {
		secure.NextProtos = []string{"h2", "http/1.1"}
	}
	return tls.NewListener(listener, secure), nil
}

func (c Config) allow(resolved string) error {
	addr, err := netip.ParseAddrPort(resolved)
	switch {
	case err == nil && addr.Addr().IsLoopback():
		return nil
	case !c.hasTokens():
		return ErrNeedsToken
	case c.TLS == nil && !c.BehindProxy:
		return ErrNeedsTLS
	}
	return nil
}
