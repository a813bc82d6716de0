package remote

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/remote/internal/wire"
)

// pipeQueue bounds the appends that wait for the next message. More wait to join them.
const pipeQueue = 256

type appendStream = grpc.BidiStreamingClient[wire.AppendBatch, wire.AppendResults]

// A pipe is the client's end of one Append call.
type pipe struct {
	// ctx ends when the pipe breaks, with the cause.
	ctx   context.Context
	fail  context.CancelCauseFunc
	queue chan *try

	mu sync.Mutex
	// unanswered holds, by number, the tries that were sent.
	unanswered map[uint64]*try
	// abandoned holds each writer's last try, if it was sent and its caller has gone, until it is answered.
	abandoned map[writer]*try
}

type writer struct {
	stream   streambed.StreamID
	producer string
}

// A try is one append on one pipe.
type try struct {
	message *wire.AppendRequest
	size    int
	sent    atomic.Bool
	// result is set, under the pipe's mu, when done is closed.
	result *wire.AppendResults_Result
	done   chan struct{}
	// left is set, under the pipe's mu, if the try is abandoned.
	left *writer
}

func newPipe(ctx context.Context) *pipe {
	p := &pipe{queue: make(chan *try, pipeQueue), unanswered: map[uint64]*try{}, abandoned: map[writer]*try{}}
	p.ctx, p.fail = context.WithCancelCause(ctx)
	return p
}

// carry sends a try and waits for its result.
func (p *pipe) carry(ctx context.Context, w writer, t *try) (*wire.AppendResults_Result, error) {
	p.mu.Lock()
	earlier := p.abandoned[w]
	p.mu.Unlock()
	// The server runs appends side by side, and a producer's must not overtake one that it gave up on.
	if earlier != nil {
		if err := p.await(ctx, earlier); err != nil {
			return nil, err
		}
	}
	select {
	case p.queue <- t:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-p.ctx.Done():
		return nil, context.Cause(p.ctx)
	}
	err := p.await(ctx, t)
	if err == nil {
		return t.result, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.result != nil {
		return t.result, nil
	}
	if t.left = new(w); t.sent.Load() {
		p.abandoned[w] = t
	}
	return nil, err
}

func (p *pipe) await(ctx context.Context, t *try) error {
	select {
	case <-t.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-p.ctx.Done():
		return context.Cause(p.ctx)
	}
}

func (p *pipe) run(c *Client, wait grpc.CallOption) {
	stream, err := c.rpc.Append(metadata.AppendToOutgoingContext(p.ctx, clientHeader, c.name), wait)
	if err != nil {
		p.fail(orCut(err))
		return
	}
	var sender sync.WaitGroup
	// With no header the call has failed, and Recv says why.
	if header, _ := stream.Header(); header != nil {
		sender.Go(func() { p.send(stream) })
	}
	p.fail(orCut(p.receive(stream)))
	sender.Wait()
}

func (p *pipe) send(stream appendStream) {
	for number := uint64(0); ; {
		var t *try
		select {
		case t = <-p.queue:
		case <-p.ctx.Done():
			return
		}
		// Callers whose results came together are about to append again.
		runtime.Gosched()
		batch := new(wire.AppendBatch)
		p.mu.Lock()
		for size := 0; t != nil; {
			// An append that timed out in an outage does not land when that ends.
			if t.left == nil {
				t.sent.Store(true)
				p.unanswered[number], batch.Appends = t, append(batch.Appends, t.message)
				number++
			}
			if size, t = size+t.size, nil; size < batchBytes && len(p.queue) > 0 {
				t = <-p.queue
			}
		}
		p.mu.Unlock()
		if stream.Send(batch) != nil {
			return // Recv says why.
		}
	}
}

func (p *pipe) receive(stream appendStream) error {
	for {
		batch, err := stream.Recv()
		if err != nil {
			return err
		}
		p.mu.Lock()
		for _, result := range batch.GetResults() {
			if t := p.unanswered[result.GetNumber()]; t != nil {
				if delete(p.unanswered, result.GetNumber()); t.left != nil && p.abandoned[*t.left] == t {
					delete(p.abandoned, *t.left)
				}
				t.result = result
				close(t.done)
			}
		}
		p.mu.Unlock()
	}
}
