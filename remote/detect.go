package remote

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
)

// maxFirstFrameBytes is what HTTP/2 lets a peer send before it has our settings.
const maxFirstFrameBytes = 16 << 10

// A peerDetector finds out what is at an address: a [Server], an HTTP proxy, or something that the client
// cannot talk to. It wraps a connection's credentials to see the handshake and the peer's HTTP/2
// settings. gRPC does not show those, and reports every failure of them as an outage.
type peerDetector struct {
	credentials.TransportCredentials
	// fewStreams is set if the peer allows fewer calls at once than any Server does.
	fewStreams atomic.Bool
	// plaintext is set once a connection has been made without TLS, and greeted once the peer has sent its settings.
	plaintext, greeted atomic.Bool
	// refusal is what was wrong with the peer's answer, if it gave one.
	refusal atomic.Pointer[error]
}

// isProxy takes the header of a call that was answered. A Server never names its software there.
func (d *peerDetector) isProxy(header metadata.MD) bool {
	return d.fewStreams.Load() || len(header.Get("server")) > 0
}

// mismatch returns why a connection failed, if the peer is there and another try would fail too.
func (d *peerDetector) mismatch(ctx context.Context, address string) error {
	if refusal := d.refusal.Load(); refusal != nil {
		return *refusal
	}
	if !d.plaintext.Load() || d.greeted.Load() {
		return nil
	}
	// A server with TLS hangs up on plain text, and so does a load balancer that has no server. Only the first has a certificate.
	conn, err := new(tls.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close() // Nothing was sent on it.
	} else if !errors.As(err, new(*tls.CertificateVerificationError)) {
		return nil
	}
	return errors.New("the server uses TLS, and the client does not")
}

// note keeps an error of a connection's opening, unless it only says that the connection was lost.
func (d *peerDetector) note(err error, advice string) {
	operation, _ := errors.AsType[*net.OpError](err)
	switch {
	case operation != nil && (operation.Op == "read" || operation.Op == "write"):
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, net.ErrClosed):
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
	default:
		d.refusal.Store(new(fmt.Errorf("%w; %s", err, advice)))
	}
}

func (d *peerDetector) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := d.TransportCredentials.ClientHandshake(ctx, authority, raw)
	if err != nil {
		d.note(err, "check that the server uses TLS, with a certificate that the client trusts")
		return nil, nil, err
	}
	_, secure := info.(credentials.TLSInfo)
	d.plaintext.Store(!secure)
	return &inspectedConn{Conn: conn, detector: d}, info, nil
}

// An inspectedConn shows its first frame to a detector, and then to its reader.
type inspectedConn struct {
	net.Conn
	detector *peerDetector
	// all is the whole input, once the first frame has been inspected.
	all io.Reader
}

func (c *inspectedConn) Read(p []byte) (int, error) {
	if c.all == nil {
		first := new(bytes.Buffer)
		framer := http2.NewFramer(nil, io.TeeReader(c.Conn, first))
		framer.SetMaxReadFrameSize(maxFirstFrameBytes)
		frame, err := framer.ReadFrame()
		if settings, ok := frame.(*http2.SettingsFrame); ok {
			limit, limited := settings.Value(http2.SettingMaxConcurrentStreams)
			c.detector.fewStreams.Store(limited && limit < spareStreams)
			c.detector.greeted.Store(true)
		} else if err != nil {
			c.detector.note(err, "check that this is the address of a gRPC server, and that both sides use TLS or neither does")
		}
		c.all = io.MultiReader(first, c.Conn)
	}
	return c.all.Read(p)
}
