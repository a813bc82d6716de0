package remote

import (
	"context"
	"errors"
	"io"
	"math"
	"runtime"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/inflight"
	"github.com/streambed/streambed/internal/stack"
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

	jobs chan *job
	idle *semaphore.Weighted
	// results has the jobs that are finished.
	results chan *job
	// drained is closed once no append is under way or can begin.
	drained chan struct{}
}

// A job is one append.
type job struct {
	number uint64
	// req is nil once there is a result, which may wait for the client with no room.
	req    *streambed.AppendRequest
	bytes  int64
	batch  *batchRoom
	result wire.AppendResult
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
		store: s.store, stream: stream, room: semaphore.NewWeighted(intakeBytes), jobs: make(chan *job), idle: semaphore.NewWeighted(maxIdleWorkers),
		results: make(chan *job, maxAppends), drained: make(chan struct{}),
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
		var appends []streambed.AppendRequest
		if err == nil {
			appends, err = batch.Decode()
		}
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
func (in *intake) start(number uint64, appends []streambed.AppendRequest, room *batchRoom) error {
	jobs := make([]job, len(appends))
	for i := range appends {
		j, req := &jobs[i], &appends[i]
		*j = job{number: number + uint64(i), req: req, bytes: min(int64(wire.AppendBytes(req, math.MaxInt))+appendBytes, intakeBytes), batch: room}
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

func (in *intake) work(j *job) {
	stack.Grow()
	in.append(j)
	if in.idle.TryAcquire(1) {
		for j := range in.jobs {
			in.append(j)
		}
	}
}

func (in *intake) append(j *job) {
	defer in.room.Release(j.bytes)
	cursor, err := in.store.Append(in.stream.Context(), *j.req)
	j.req, j.result.Cursor = nil, cursor
	j.batch.leave()
	if err != nil && (isOutage(err) || in.stream.Context().Err() != nil) {
		in.end(err)
		return
	} else if err != nil {
		j.result.Refusal = wire.EncodeError(err)
	}
	select {
	case in.results <- j:
		return
	default:
	}
	// The client is not reading. Keeping the room stops it from sending more.
	select {
	case in.results <- j:
	case <-in.ctx.Done():
	}
}

func (in *intake) send() {
	for j := range in.results {
		// The appends that shared this one's sync are about to finish too.
		runtime.Gosched()
		more := len(in.results)
		batch := wire.NewAppendResults(1 + more)
		batch.Add(j.number, &j.result)
		for range more {
			j := <-in.results
			batch.Add(j.number, &j.result)
		}
		if err := in.stream.Send(batch); err != nil {
			in.end(err)
		}
	}
}
