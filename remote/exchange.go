package remote

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/access"
	"github.com/streambed/streambed/internal/inflight"
	"github.com/streambed/streambed/remote/internal/wire"
)

const (
	// While other calls wait for its memory, a client has receiveStall to send each
	// receivePieceBytes of a request, and sendStall to take a message.
	receivePieceBytes = 512 << 10
	receiveStall      = 4 * time.Second
	sendStall         = 10 * time.Second

	// maxSmallBytes bounds the messages of the calls that the budget leaves out.
	maxSmallBytes = 64 << 10
	// messageHeaderBytes are a compression flag and a length.
	messageHeaderBytes = 5
)

var errSlowRequest = status.Error(codes.Unavailable, "the request came too slowly while others waited for memory")

// An exchange is the messages of one call, each with its room in the budget.
type exchange struct {
	grpc.ServerStream
	server *Server
	// ctx is the call's. Ending it ends a read that is under way.
	ctx   context.Context
	abort context.CancelCauseFunc
	// small says that the budget leaves the call out.
	small bool

	// request is the room of the last request, if it has records to write, and reply is that of the next message to send.
	request, reply atomic.Pointer[inflight.Hold]
	// sent ends once the last message that had room has left the process. Only the sender uses it.
	sent context.Context
}

type exchangeKey struct{}

// newExchange returns the context for a call. gRPC's own reads and writes use it too.
func (s *Server) newExchange(ctx context.Context, method string) context.Context {
	// The calls inside a tunnel have the room, and would wait for ever for a tunnel that waited for them.
	tunnel := method == wire.Store_OpenTunnel_FullMethodName || method == wire.Store_WriteTunnel_FullMethodName
	e := &exchange{server: s, small: tunnel || levelFor(method) == access.None}
	e.ctx, e.abort = context.WithCancelCause(context.WithValue(ctx, exchangeKey{}, e))
	return e.ctx
}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// budgeted runs a handler on its call's exchange.
func (s *Server) budgeted(handle grpc.StreamHandler) grpc.StreamHandler {
	return func(implementation any, stream grpc.ServerStream) error {
		e := exchangeOf(stream.Context())
		e.ServerStream = stream
		err := handle(implementation, e)
		e.request.Swap(nil).Release()
		e.reply.Swap(nil).Release()
		if errors.Is(context.Cause(e.ctx), errSlowRequest) {
			return errSlowRequest
		}
		return report(e.ctx, err)
	}
}

// A messageReader is the part of gRPC's transport that shows a message's length before its bytes are read. RecvMsg does not.
type messageReader interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
}

// RecvMsg waits for room before it reads a message, and again before it parses it.
func (e *exchange) RecvMsg(m any) error {
	transport, ok := grpc.ServerTransportStreamFromContext(e.Context()).(messageReader)
	if !ok {
		// gRPC does not promise those methods. A test fails on a version that lacks them.
		return e.ServerStream.RecvMsg(m)
	}
	raw, receiving, err := e.receive(transport)
	defer receiving.Release()
	if err != nil {
		return err
	}
	message := m.(proto.Message)
	count, err := wire.Count(message.ProtoReflect().Descriptor(), raw)
	if err != nil {
		return err
	}
	var writing *inflight.Hold
	if !e.small {
		bytes := inflight.BodyCopies*len(raw) + (count.Records+count.Messages)*inflight.RecordBytes + count.Appends*appendBytes
		if writing, err = e.server.budget.Writing.Await(e.ctx, bytes); err != nil {
			return err
		}
	}
	if err := proto.Unmarshal(raw, message); err != nil {
		writing.Release()
		return status.Errorf(codes.InvalidArgument, "the request does not parse: %v", err)
	}
	if count.Records > 0 {
		e.request.Swap(writing).Release()
	} else {
		// Such a call may wait for ever.
		writing.Release()
	}
	if handler := e.server.options.StatsHandler; handler != nil {
		handler.HandleRPC(e.Context(), &stats.InPayload{
			RecvTime: time.Now(), Payload: m, Length: len(raw), CompressedLength: len(raw), WireLength: len(raw) + messageHeaderBytes,
		})
	}
	return nil
}

// receive returns the next message's bytes. The caller releases the room, even after an error.
func (e *exchange) receive(transport messageReader) (raw []byte, room *inflight.Hold, err error) {
	header := make([]byte, messageHeaderBytes)
	if err := transport.ReadMessageHeader(header); err != nil {
		return nil, nil, err
	}
	size, limit := int(binary.BigEndian.Uint32(header[1:])), maxMessageBytes
	if e.small {
		limit = maxSmallBytes
	}
	switch {
	case header[0] != 0:
		return nil, nil, status.Error(codes.Unimplemented, "send the request with no compression")
	case size < 0 || size > limit:
		return nil, nil, &streambed.LimitError{What: "request bytes", Size: size, Limit: limit}
	case !e.small:
		// No time limit: the client of a Write would take the refusal for a write in doubt.
		if room, err = e.server.budget.Receiving.Await(e.ctx, size); err != nil {
			return nil, nil, err
		}
	}
	room.Watch(receiveStall, func() { e.abort(errSlowRequest) })
	defer room.Unwatch()
	raw = make([]byte, size)
	for rest := raw; len(rest) > 0; room.Moved() {
		piece, err := transport.Read(min(len(rest), receivePieceBytes))
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, room, status.Error(codes.Internal, "the request was cut short")
		} else if err != nil {
			return nil, room, err
		}
		rest = rest[piece.CopyTo(rest):]
		piece.Free()
	}
	return raw, room, nil
}

// SendMsg sends a message with the room in reply, or else waits for some. The message keeps it until it has left the process.
func (e *exchange) SendMsg(m any) (err error) {
	if e.small {
		return e.ServerStream.SendMsg(m)
	}
	message, room := m.(proto.Message), e.reply.Swap(nil)
	size := proto.Size(message)
	if room == nil {
		if room, err = e.server.budget.Sending.Await(e.ctx, size); err != nil {
			return err
		}
	}
	if room == nil {
		return e.ServerStream.SendMsg(m)
	}
	room.Shrink(size)
	caller, _ := peer.FromContext(e.Context())
	conn := caller.AuthInfo.(*serverConn)
	// gRPC keeps a message that it has queued even after its call ends, so only this frees it.
	room.Watch(sendStall, func() {
		e.server.warnings.Do(func() {
			e.server.options.Logger.Warn("streambed: closed the connection of a gRPC client that took nothing while others waited for memory", "caller", caller.Addr.String())
		})
		_ = conn.Close() // The client connects again.
	})
	held := newHeldMessage(conn, message, room)
	e.sent = held.released
	if err = e.ServerStream.SendMsg(held); err != nil {
		held.release()
	}
	return err
}

// awaitSent waits until the call's messages hold no room, and reports whether they do not.
func (e *exchange) awaitSent(ctx context.Context) bool {
	if e.sent == nil {
		return true
	}
	select {
	case <-e.sent.Done():
		return true
	case <-ctx.Done():
		return false
	}
}
