package remote

import (
	"context"
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed/internal/inflight"
)

// leastTrackedBytes is above the size below which gRPC does not give a buffer back to its pool.
const leastTrackedBytes = 4 << 10

// A heldMessage is a message with room in the budget.
type heldMessage struct {
	proto.Message
	// released ends when the buffer is written or thrown away, or its connection closes.
	released context.Context
	release  context.CancelFunc
}

func newHeldMessage(conn *serverConn, message proto.Message, room *inflight.Hold) *heldMessage {
	m := &heldMessage{Message: message}
	m.released, m.release = context.WithCancel(conn.open)
	context.AfterFunc(m.released, room.Release)
	return m
}

// A releasingPool is the pool of one buffer. Send returns once gRPC has queued a message; this learns when it has been written.
type releasingPool struct {
	mem.NopBufferPool
	release func()
}

func (p releasingPool) Put(*[]byte) { p.release() }

// A heldCodec is gRPC's own codec, which also knows a [heldMessage].
type heldCodec struct{ encoding.CodecV2 }

func newHeldCodec() heldCodec { return heldCodec{encoding.GetCodecV2(protocodec.Name)} }

func (c heldCodec) Marshal(v any) (mem.BufferSlice, error) {
	m, ok := v.(*heldMessage)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	data, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, 0, max(proto.Size(m.Message), leastTrackedBytes)), m.Message)
	if err != nil {
		return nil, err
	}
	return mem.BufferSlice{mem.NewBuffer(&data, releasingPool{release: m.release})}, nil
}

// A serverConn is a client's connection. Calls find it as their peer's AuthInfo.
type serverConn struct {
	net.Conn
	// open ends at Close.
	open context.Context
	end  context.CancelFunc
}

func (*serverConn) AuthType() string { return "streambed" }

func (c *serverConn) Close() error {
	defer c.end()
	return c.Conn.Close()
}

// connCredentials make each connection a [serverConn]. TLS is the listener's.
type connCredentials struct {
	credentials.TransportCredentials
}

func (connCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn := &serverConn{Conn: raw}
	conn.open, conn.end = context.WithCancel(context.Background())
	return conn, conn, nil
}
