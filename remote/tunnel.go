package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/streambed/streambed/remote/internal/wire"
)

const (
	// tunnelChunkBytes bounds the data in one message of a tunnel.
	tunnelChunkBytes = 32 << 10
	// tunnelCallBytes is the size at which a WriteTunnel call ends. It is half of nginx's default client_max_body_size.
	tunnelCallBytes = 512 << 10
	// tunnelFramingBytes is the most that a message adds to its data.
	tunnelFramingBytes = 16
)

// A tunnelDialer opens a client's tunnels. The pings inside one keep a proxy from timing it out.
type tunnelDialer struct {
	// open is the client's.
	open  context.Context
	proxy *grpc.ClientConn
	// refusal is why the last tunnel was not opened, if trying again will not help.
	refusal atomic.Pointer[error]
}

// explain replaces a call's error with the refusal of its tunnel, which gRPC reports as an outage. The dialer may be nil.
func (d *tunnelDialer) explain(err error) error {
	if d == nil || status.Code(err) != codes.Unavailable {
		return err
	}
	if refusal := d.refusal.Load(); refusal != nil {
		return *refusal
	}
	return err
}

// dial opens a tunnel. The context bounds only the opening.
func (d *tunnelDialer) dial(opening context.Context, _ string) (net.Conn, error) {
	ctx, fail := context.WithCancelCause(d.open)
	defer context.AfterFunc(opening, func() { fail(opening.Err()) })()
	rpc := wire.NewStoreClient(d.proxy)
	var first *wire.TunnelChunk
	incoming, err := rpc.OpenTunnel(ctx, new(empty))
	if err == nil {
		first, err = incoming.Recv()
	}
	switch status.Code(err) {
	case codes.Unauthenticated, codes.PermissionDenied, codes.FailedPrecondition, codes.Unimplemented:
		d.refusal.Store(&err)
	default:
		d.refusal.Store(nil)
	}
	if err != nil {
		fail(err)
		return nil, fmt.Errorf("through the proxy: %s", status.Convert(orCut(err)).Message())
	}
	inner, outer := net.Pipe()
	context.AfterFunc(ctx, func() { _ = outer.Close() }) // Closing a pipe cannot fail.
	go func() { fail(orCut(receiveChunks(outer, incoming.Recv))) }()
	go writeTunnel(ctx, fail, rpc, first.GetTunnel(), outer)
	return clientTunnel{inner, ctx}, nil
}

// writeTunnel sends all that it reads, in calls that are each small enough for a proxy, until the tunnel breaks.
func writeTunnel(ctx context.Context, fail context.CancelCauseFunc, rpc wire.StoreClient, id string, from io.Reader) {
	buffer := make([]byte, tunnelChunkBytes)
	for ctx.Err() == nil {
		outgoing, err := rpc.WriteTunnel(ctx)
		if err != nil {
			fail(err)
			return
		}
		// The answer is awaited from the start, so that a call which fails is noticed while there is nothing to send.
		var answer sync.WaitGroup
		answer.Go(func() {
			if err := outgoing.RecvMsg(new(empty)); err != nil {
				fail(orCut(err))
			}
		})
		if err := sendChunks(outgoing, id, from, buffer); err != nil {
			fail(err)
		}
		// The answer says that the server has taken every byte, so the next call cannot overtake this one.
		answer.Wait()
	}
}

// sendChunks sends the requests of one WriteTunnel call. If the call fails, its answer has the error.
func sendChunks(outgoing grpc.ClientStreamingClient[wire.TunnelChunk, empty], id string, from io.Reader, buffer []byte) error {
	chunk := &wire.TunnelChunk{Tunnel: id}
	for sent := 0; ; sent += len(chunk.GetData()) + tunnelFramingBytes {
		err := outgoing.Send(chunk)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case sent >= tunnelCallBytes:
			return outgoing.CloseSend()
		}
		if chunk, err = readChunk(from, buffer); err != nil {
			return err
		}
	}
}

// readChunk copies out of the buffer, since gRPC may keep a message after sending it.
func readChunk(from io.Reader, buffer []byte) (*wire.TunnelChunk, error) {
	n, err := from.Read(buffer)
	return &wire.TunnelChunk{Data: append([]byte(nil), buffer[:n]...)}, err
}

// receiveChunks writes the data of a call's chunks. It returns [io.EOF] if the call ends cleanly.
func receiveChunks(to io.Writer, receive func() (*wire.TunnelChunk, error)) error {
	for {
		chunk, err := receive()
		if err != nil {
			return err
		}
		if _, err := to.Write(chunk.GetData()); err != nil {
			return err
		}
	}
}

// A clientTunnel is the client's end of a tunnel. Its context ends, with the cause, when the tunnel breaks.
type clientTunnel struct {
	net.Conn
	ctx context.Context
}

// Read gives the cause of a break, which then reaches the client's log.
func (t clientTunnel) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("through the proxy: %s", status.Convert(context.Cause(t.ctx)).Message())
	}
	return n, err
}
