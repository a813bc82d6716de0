package remote

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/remote/internal/wire"
)

// A link is a client's way to its store. Making it is the first contact, which learns the
// store's id and whether a proxy is in between. After that, gRPC reconnects by itself.
type link struct {
	token, store string
	conn         *grpc.ClientConn
	// tunnel is set if the address is a proxy's. It then makes the connections of conn.
	tunnel *tunnelDialer
}

// A contactError says why a client has no link yet.
type contactError struct {
	error
	// away says that no server answered, as against one that refused.
	away bool
}

// contact tries once to make the client's link.
func (c *Client) contact(ctx context.Context) *contactError {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	l, detector := &link{token: c.token}, &peerDetector{TransportCredentials: c.security}
	err := c.identify(ctx, l, detector)
	if err == nil {
		c.link.Store(l)
		return nil
	}
	_ = l.close() // It has carried no call but the one that failed.
	away, err := interpret(l.tunnel.explain(err))
	if away {
		if mismatch := detector.mismatch(ctx, c.target); mismatch != nil {
			away, err = false, mismatch
		}
	}
	failure := &contactError{err, away}
	if !away {
		failure.error = fmt.Errorf("connecting to the store at %s: %w", c.address, err)
	}
	c.noLink.Store(failure)
	return failure
}

// contactLoop tries until the client has a link. It goes on after a refusal, since that can be mended on the server.
func (c *Client) contactLoop() {
	for delays := flow.BackOff(firstRetry, longestRetry); flow.Pause(c.open, delays.NextBackOff(), nil) == nil; {
		switch failure := c.contact(c.open); {
		case c.open.Err() != nil:
		case failure == nil:
			c.log.Info("streambed: connected to the store", "address", c.address)
			return
		case failure.away:
			c.warnUnavailable(failure.error)
		default:
			c.refusals.Do(func() {
				c.log.Error("streambed: the store's server refuses this client; calls fail", "error", failure.error)
			})
		}
	}
}

// identify connects a link, and asks which store it leads to.
func (c *Client) identify(ctx context.Context, l *link, detector *peerDetector) (err error) {
	if l.conn, err = l.newConn(c.target, grpc.WithTransportCredentials(detector)); err != nil {
		return err
	}
	var header metadata.MD
	found, err := wire.NewStoreClient(l.conn).Identify(ctx, new(empty), grpc.Header(&header))
	l.store = found.GetStore()
	if err == nil && detector.isProxy(header) {
		dialer := &tunnelDialer{open: c.open, proxy: l.conn}
		l.tunnel = dialer
		if l.conn, err = l.newConn(c.target, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(dialer.dial)); err != nil {
			return err
		}
		_, err = wire.NewStoreClient(l.conn).Identify(ctx, new(empty))
	}
	// Any token may call Identify, but a server of version 1 takes a method that it does not know for a write.
	if code := status.Code(err); code == codes.Unimplemented || code == codes.PermissionDenied {
		return fmt.Errorf("streambed: %w: the server does not speak version 2 of the streambed protocol; if it is a streambed server, upgrade it: %s",
			errors.ErrUnsupported, status.Convert(err).Message())
	}
	return err
}

// newConn makes a channel, which connects at its first call.
func (l *link) newConn(target string, transport ...grpc.DialOption) (*grpc.ClientConn, error) {
	// Passthrough looks the name up at every try, so a server that moves is found as soon as DNS has it.
	return grpc.NewClient("passthrough:///"+target, append(transport,
		grpc.WithPerRPCCredentials(l),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstRetry, MaxDelay: longestRetry, Multiplier: 1.6, Jitter: 0.2},
			MinConnectTimeout: handshakeTimeout,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout, PermitWithoutStream: true}),
		grpc.WithStaticStreamWindowSize(streamWindowBytes), grpc.WithStaticConnWindowSize(connectionWindowBytes),
		// Errors travel in headers. gRPC's own retries would keep a copy of every append.
		grpc.WithMaxHeaderListSize(1<<20), grpc.WithDisableRetry(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)))...)
}

func (l *link) close() (err error) {
	if l.conn != nil {
		err = l.conn.Close()
	}
	if l.tunnel != nil {
		err = errors.Join(err, l.tunnel.proxy.Close())
	}
	return err
}

// GetRequestMetadata returns the headers that go with every call.
func (l *link) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{tokenHeader: "Bearer " + l.token, storeHeader: l.store}, nil
}

// RequireTransportSecurity is false because Dial has decided that.
func (*link) RequireTransportSecurity() bool { return false }

// linkConn sends calls on a client's link. [Client.retry] makes none before there is one.
type linkConn struct{ c *Client }

func (l linkConn) Invoke(ctx context.Context, method string, in, out any, options ...grpc.CallOption) error {
	return l.c.link.Load().conn.Invoke(ctx, method, in, out, options...)
}

func (l linkConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return l.c.link.Load().conn.NewStream(ctx, desc, method, options...)
}
