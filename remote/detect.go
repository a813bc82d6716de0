package remote

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
)

// maxFirstFrameBytes is what HTTP/2 lets a peer send before it has our settings.
const maxFirstFrameBytes = 16 << 10

// A proxyDetector tells an HTTP proxy from a [Server]. It wraps a connection's
// credentials to see the peer's HTTP/2 settings, which gRPC obeys but does not show.
type proxyDetector struct {
	credentials.TransportCredentials
	// fewStreams is set if the peer allows fewer calls at once than any Server does.
	fewStreams atomic.Bool
}

// isProxy takes the header of a call that was answered. A Server never names its software there.
func (d *proxyDetector) isProxy(header metadata.MD) bool {
	return d.fewStreams.Load() || len(header.Get("server")) > 0
}

func (d *proxyDetector) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := d.TransportCredentials.ClientHandshake(ctx, authority, raw)
	if err != nil {
		return nil, nil, err
	}
	return &inspectedConn{Conn: conn, detector: d}, info, nil
}

// An inspectedConn shows its first frame to a detector, and then to its reader.
type inspectedConn struct {
	net.Conn
	detector *proxyDetector
	// all is the whole input, once the first frame has been inspected.
	all io.Reader
}

func (c *inspectedConn) Read(p []byte) (int, error) {
	if c.all == nil {
		first := new(bytes.Buffer)
		framer := http2.NewFramer(nil, io.TeeReader(c.Conn, first))
		framer.SetMaxReadFrameSize(maxFirstFrameBytes)
		frame, _ := framer.ReadFrame() // gRPC reads the same bytes, and reports what is wrong with them.
		if settings, ok := frame.(*http2.SettingsFrame); ok {
			limit, limited := settings.Value(http2.SettingMaxConcurrentStreams)
			c.detector.fewStreams.Store(limited && limit < spareStreams)
		}
		c.all = io.MultiReader(first, c.Conn)
	}
	return c.all.Read(p)
}
