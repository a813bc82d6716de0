package remote

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/remote/internal/wire"
)

type appendStream = grpc.BidiStreamingClient[wire.AppendBatch, wire.AppendResults]

// A pipe is the client's end of one Append call.
type pipe struct {
	// ctx ends when the pipe breaks, with the cause. Every try is then done.
	ctx    context.Context
	cancel context.CancelCauseFunc
	wake   chan struct{}

	// mu also guards the tries.
	mu sync.Mutex
	// queue holds the tries that wait for a message. Their callers are still there.
	queue []*try
	// unanswered holds, by number, the tries that were sent.
	unanswered map[uint64]*try
	sent       uint64
	// abandoned holds each writer's last try, if it was sent and its caller has gone, until it is answered.
	abandoned map[writer]*try
}

type writer struct {
	stream   streambed.StreamID
	producer string
}

// A try is one append on one pipe.
type try struct {
	// req has the caller's own entries, until it is sent.
	req  streambed.AppendRequest
	size int
	done chan struct{}

	sent, answered bool
	result         wire.AppendResult
}

func (t *try) writer() writer { return writer{t.req.Stream, t.req.Producer} }

func newPipe(ctx context.Context) *pipe {
	p := &pipe{wake: make(chan struct{}, 1), unanswered: map[uint64]*try{}, abandoned: map[writer]*try{}}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	return p
}

// carry sends a try and waits for its result. After an error, sent says whether the server may have it.
func (p *pipe) carry(ctx context.Context, t *try) (sent bool, _ error) {
	if err := p.enqueue(ctx, t); err != nil {
		return false, err
	}
	select {
	case <-t.done:
		if t.answered {
			return true, nil
		}
		return t.sent, context.Cause(p.ctx)
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case t.answered:
		return true, nil
	case t.sent:
		p.abandoned[t.writer()] = t
	default:
		// An append that timed out in an outage does not land when that ends.
		p.queue = slices.DeleteFunc(p.queue, func(queued *try) bool { return queued == t })
	}
	return t.sent, ctx.Err()
}

func (p *pipe) enqueue(ctx context.Context, t *try) error {
	p.mu.Lock()
	// The server runs appends side by side, and a producer's must not overtake one that it gave up on.
	if earlier := p.abandoned[t.writer()]; earlier != nil {
		p.mu.Unlock()
		select {
		case <-earlier.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		p.mu.Lock()
	}
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return context.Cause(p.ctx)
	}
	p.queue = append(p.queue, t)
	if len(p.queue) == 1 {
		flow.Nudge(p.wake)
	}
	return nil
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

func (p *pipe) fail(cause error) {
	p.cancel(cause)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.queue {
		close(t.done)
	}
	for _, t := range p.unanswered {
		close(t.done)
	}
	p.queue, p.unanswered = nil, nil
}

func (p *pipe) send(stream appendStream) {
	for {
		select {
		case <-p.wake:
		case <-p.ctx.Done():
			return
		}
		// Callers whose results came together are about to append again.
		runtime.Gosched()
		if batch := p.takeBatch(); batch != nil && stream.Send(batch) != nil {
			return // Recv says why.
		}
	}
}

// takeBatch copies the first tries of the queue into a message. It returns nil if there are none.
func (p *pipe) takeBatch() *wire.AppendBatch {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := 0
	for size := 0; n < len(p.queue) && size < batchBytes; n++ {
		size += p.queue[n].size
	}
	if n == 0 {
		return nil
	}
	requests := make([]*streambed.AppendRequest, n)
	for i, t := range p.queue[:n] {
		requests[i] = &t.req
	}
	batch := wire.EncodeAppends(requests)
	for _, t := range p.queue[:n] {
		t.req.Entries, t.sent = nil, true
		p.unanswered[p.sent] = t
		p.sent++
	}
	p.queue = slices.Delete(p.queue, 0, n)
	if len(p.queue) > 0 {
		flow.Nudge(p.wake)
	}
	return batch
}

func (p *pipe) receive(stream appendStream) error {
	for {
		batch, err := stream.Recv()
		if err == nil {
			p.mu.Lock()
			err = batch.Each(p.answer)
			p.mu.Unlock()
		}
		if err != nil {
			return err
		}
	}
}

// answer is called with mu held.
func (p *pipe) answer(number uint64, result wire.AppendResult) {
	t := p.unanswered[number]
	if t == nil {
		return
	}
	delete(p.unanswered, number)
	if p.abandoned[t.writer()] == t {
		delete(p.abandoned, t.writer())
	}
	t.result, t.answered = result, true
	close(t.done)
}
