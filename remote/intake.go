package remote

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/inflight"
	"github.com/streambed/streambed/remote/internal/wire"
)

const (
	// intakeBytes bounds one client's appends under way. Each counts appendBytes more than its size, for its goroutine.
	intakeBytes = 64 << 20
	appendBytes = 16 << 10
	maxAppends  = intakeBytes / appendBytes
	// maxIdleWorkers bounds the goroutines that are kept, to save growing a stack for every append.
	maxIdleWorkers = 256
)

var errReplaced = status.Error(codes.Unavailable, "the client has opened a newer Append call")

// An intake is the server's end of one Append call.
type intake struct {
	store  streambed.Store
	stream grpc.BidiStreamingServer[wire.AppendBatch, wire.AppendResults]
	// ctx ends, with the cause, when no more appends are taken. Those under way go on.
	ctx  context.Context
	end  context.CancelCauseFunc
	room *semaphore.Weighted

	jobs    chan job
	idle    *semaphore.Weighted
	results chan *wire.AppendResults_Result
	// drained is closed once no append is under way or can begin.
	drained chan struct{}
}

type job struct {
	number  uint64
	message *wire.AppendRequest
	bytes   int64
	batch   *batchRoom
}

// A batchRoom is the room in the server's budget of one message of appends.
type batchRoom struct {
	*inflight.Hold
	// users counts the appends under way, and the loop that starts them.
	users atomic.Int32
}

func (b *batchRoom) leave() {
	if b.users.Add(-1) == 0 {
		b.Release()
	}
}

func (s service) Append(stream grpc.BidiStreamingServer[wire.AppendBatch, wire.AppendResults]) error {
	in := &intake{
		store: s.store, stream: stream, room: semaphore.NewWeighted(intakeBytes), jobs: make(chan job), idle: semaphore.NewWeighted(maxIdleWorkers),
		results: make(chan *wire.AppendResults_Result, maxAppends), drained: make(chan struct{}),
	}
	in.ctx, in.end = context.WithCancelCause(stream.Context())
	defer context.AfterFunc(s.serving, func() { in.end(errStopping) })()
	defer s.succeed(in)()
	context.AfterFunc(in.ctx, func() {
		_ = in.room.Acquire(context.Background(), intakeBytes) // This context does not end.
		close(in.drained)
		close(in.results)
	})
	if err := stream.SendHeader(nil); err != nil {
		in.end(err)
	}
	go func() { in.end(in.receive()) }()
	in.send()
	if err := context.Cause(in.ctx); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// succeed ends the client's last intake, whose connection may have died unnoticed, and waits for its appends.
func (s *Server) succeed(in *intake) (forget func()) {
	client := strings.Join(metadata.ValueFromIncomingContext(in.ctx, clientHeader), ",")
	if client == "" {
		return func() {}
	}
	s.mu.Lock()
	last := s.intakes[client]
	s.intakes[client] = in
	s.mu.Unlock()
	if last != nil {
		last.end(errReplaced)
		<-last.drained
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.intakes[client] == in {
			delete(s.intakes, client)
		}
	}
}

func (in *intake) receive() error {
	defer close(in.jobs)
	for number := uint64(0); ; {
		batch, err := in.stream.Recv()
		room := &batchRoom{Hold: exchangeOf(in.ctx).request.Swap(nil)}
		room.users.Store(1)
		appends := batch.GetAppends()
		if err == nil {
			err = in.start(number, appends, room)
		}
		room.leave()
		if err != nil {
			return err
		}
		number += uint64(len(appends))
	}
}

// start hands a message's appends to workers. The first has this number.
func (in *intake) start(number uint64, appends []*wire.AppendRequest, room *batchRoom) error {
	for i, message := range appends {
		j := job{number + uint64(i), message, min(int64(proto.Size(message))+appendBytes, intakeBytes), room}
		if !in.room.TryAcquire(j.bytes) {
			// The client may have stopped reading its results.
			room.Watch(sendStall, func() { in.end(errSlowRequest) })
			err := in.room.Acquire(in.ctx, j.bytes)
			room.Unwatch()
			if err != nil {
				return err
			}
		} else if in.ctx.Err() != nil {
			in.room.Release(j.bytes)
			return in.ctx.Err()
		}
		room.users.Add(1)
		select {
		case in.jobs <- j:
		default:
			go in.work(j)
		}
	}
	return nil
}

func (in *intake) work(j job) {
	in.append(j)
	if in.idle.TryAcquire(1) {
		for j := range in.jobs {
			in.append(j)
		}
	}
}

func (in *intake) append(j job) {
	defer in.room.Release(j.bytes)
	var cursor streambed.Cursor
	req, err := j.message.Decode()
	if err == nil {
		cursor, err = in.store.Append(in.stream.Context(), req)
	}
	j.batch.leave()
	result := &wire.AppendResults_Result{Number: j.number, Offset: cursor.Offset, Notices: cursor.Notices, Epoch: uint64(cursor.Epoch)}
	if err != nil && (isOutage(err) || in.stream.Context().Err() != nil) {
		in.end(err)
		return
	} else if err != nil {
		result.Error = wire.EncodeError(err)
	}
	select {
	case in.results <- result:
		return
	default:
	}
	// The client is not reading. Keeping the room stops it from sending more.
	select {
	case in.results <- result:
	case <-in.ctx.Done():
	}
}

func (in *intake) send() {
	for result := range in.results {
		// The appends that shared this one's sync are about to finish too.
		runtime.Gosched()
		batch := &wire.AppendResults{Results: append(make([]*wire.AppendResults_Result, 0, 1+len(in.results)), result)}
		for len(batch.Results) < cap(batch.Results) {
			batch.Results = append(batch.Results, <-in.results)
		}
		if err := in.stream.Send(batch); err != nil {
			in.end(err)
		}
	}
}
