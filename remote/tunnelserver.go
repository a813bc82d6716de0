package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"sync"

	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/streambed/streambed/access"
	"github.com/streambed/streambed/remote/internal/wire"
)

var errTunnelClosed = status.Error(codes.Unavailable, "the tunnel is not open on this server; a proxy must lead to one server")

// A tunnelListener hands tunnels to the gRPC server, which serves them like any other connection.
type tunnelListener struct {
	address net.Addr
	opened  chan net.Conn
	// listening ends at Close.
	listening context.Context
	stop      context.CancelFunc

	mu sync.Mutex
	// inputs has, by id, where to write the client's bytes for each open tunnel.
	inputs map[string]io.Writer
}

func newTunnelListener(address net.Addr) *tunnelListener {
	l := &tunnelListener{address: address, opened: make(chan net.Conn), inputs: map[string]io.Writer{}}
	l.listening, l.stop = context.WithCancel(context.Background())
	return l
}

func (l *tunnelListener) Addr() net.Addr { return l.address }

func (l *tunnelListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.opened:
		return conn, nil
	case <-l.listening.Done():
		return nil, net.ErrClosed
	}
}

func (l *tunnelListener) Close() error {
	l.stop()
	return nil
}

// register gives a tunnel an id that no other caller can guess.
func (l *tunnelListener) register(input io.Writer) (id string, forget func()) {
	id = rand.Text()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inputs[id] = input
	return id, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.inputs, id)
	}
}

func (l *tunnelListener) input(id string) io.Writer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.inputs[id]
}

// serveTunnels returns when the server stops, which is the only way for its listener to fail.
func (s *Server) serveTunnels() {
	_ = s.grpc.Serve(netutil.LimitListener(s.tunnels, cmp.Or(s.options.Access.MaxConnections, access.DefaultMaxConnections)))
}

// A serverTunnel is the server's end of a tunnel. Its peer is the proxy.
type serverTunnel struct {
	net.Conn
	proxy net.Addr
}

func (t serverTunnel) RemoteAddr() net.Addr { return t.proxy }

// OpenTunnel goes on when the server begins to stop, so that the calls inside can finish.
func (s service) OpenTunnel(_ *empty, stream grpc.ServerStreamingServer[wire.TunnelChunk]) error {
	ctx := stream.Context()
	proxy, _ := peer.FromContext(ctx)
	inner, outer := net.Pipe()
	// The context ends when this call returns, if not before. Closing a pipe cannot fail.
	context.AfterFunc(ctx, func() { _ = outer.Close() })
	select {
	case s.tunnels.opened <- serverTunnel{inner, proxy.Addr}:
	case <-s.tunnels.listening.Done():
		return errStopping
	case <-ctx.Done():
		return ctx.Err()
	}
	id, forget := s.tunnels.register(outer)
	defer forget()
	buffer := make([]byte, tunnelChunkBytes)
	for chunk := (&wire.TunnelChunk{Tunnel: id}); ; {
		err := stream.Send(chunk)
		if err != nil {
			return err
		}
		if chunk, err = readChunk(outer, buffer); err != nil {
			return status.Error(codes.Unavailable, "the server closed the connection")
		}
	}
}

func (s service) WriteTunnel(stream grpc.ClientStreamingServer[wire.TunnelChunk, empty]) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	input := s.tunnels.input(first.GetTunnel())
	if input == nil {
		return errTunnelClosed
	}
	switch err := receiveChunks(input, stream.Recv); {
	case errors.Is(err, io.EOF):
		return stream.SendAndClose(new(empty))
	case errors.Is(err, io.ErrClosedPipe):
		return errTunnelClosed
	default:
		return err
	}
}
