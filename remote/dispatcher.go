package remote

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/internal/inflight"
	"github.com/streambed/streambed/remote/internal/wire"
)

// deliveryBatchBytes is the size at which a message takes no more deliveries. So nearly all are too small to wait for the budget.
const deliveryBatchBytes = inflight.FreeBytes

var emptyBatches = sync.Pool{New: func() any { return new(wire.DeliveryBatch) }}

// A dispatcher is the server's end of one Deliveries call.
type dispatcher struct {
	wake chan struct{}

	mu sync.Mutex
	// waiting are the messages that are yet to be sent. The last is being filled, and has so many bytes.
	waiting []*wire.DeliveryBatch
	bytes   int
	// round counts the times that the sender has taken what was waiting.
	round uint64
	ended bool
}

func (s service) Deliveries(_ *empty, stream grpc.ServerStreamingServer[wire.DeliveryBatch]) error {
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	defer context.AfterFunc(s.serving, func() { cancel(errStopping) })()
	name := strings.Join(metadata.ValueFromIncomingContext(ctx, deliveriesHeader), ",")
	d := &dispatcher{wake: make(chan struct{}, 1)}
	if _, taken := s.dispatchers.LoadOrStore(name, d); taken {
		return status.Error(codes.InvalidArgument, "another Deliveries call has this name")
	}
	defer s.dispatchers.Delete(name)
	defer d.end()
	for {
		select {
		case <-d.wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		// The followers of streams that shared a sync are about to deliver too.
		runtime.Gosched()
		for _, batch := range d.take() {
			if err := stream.Send(batch); err != nil {
				return err
			}
			// A stats handler may look at a message after it is sent.
			if s.options.StatsHandler == nil {
				batch.Clear()
				emptyBatches.Put(batch)
			}
		}
	}
}

func (d *dispatcher) take() (batches []*wire.DeliveryBatch) {
	d.mu.Lock()
	defer d.mu.Unlock()
	batches, d.waiting = d.waiting, nil
	d.round++
	return batches
}

func (d *dispatcher) end() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting, d.ended = nil, true
}

// add is called with mu held.
func (d *dispatcher) add(follower uint64, page *streambed.Page, bytes int) {
	if len(d.waiting) == 0 {
		flow.Nudge(d.wake)
	}
	if len(d.waiting) == 0 || d.bytes >= deliveryBatchBytes {
		d.waiting, d.bytes = append(d.waiting, emptyBatches.Get().(*wire.DeliveryBatch)), 0
	}
	d.waiting[len(d.waiting)-1].Add(follower, page)
	d.bytes += bytes
}

// A route is how one follower's pages get to its client: on its own call or, while
// they are small and only continue from the last, on the client's Deliveries call.
type route struct {
	server *Server
	// name and number are as the client gave them. With no name, it has no Deliveries call.
	name    string
	number  uint64
	lastEnd wire.PageEnd
	// shared is set while the client expects the next page there.
	shared *dispatcher
	// unsent is how many bytes the follower has added in this round of the dispatcher.
	round  uint64
	unsent int
}

func (s *Server) newRoute(ctx context.Context) route {
	name, text, _ := strings.Cut(strings.Join(metadata.ValueFromIncomingContext(ctx, deliveriesHeader), ","), "/")
	number, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		name = ""
	}
	return route{server: s, name: name, number: number}
}

// deliver sends a page on the Deliveries call, and reports whether it could.
func (r *route) deliver(page *streambed.Page) bool {
	d := r.shared
	if d == nil || !r.lastEnd.Continues(page) {
		return false
	}
	bytes := pageBytes(page)
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.round != d.round {
		r.round, r.unsent = d.round, 0
	}
	// Any more would need room in the budget, which the follower's own call takes.
	if d.ended || r.unsent+bytes > inflight.FreeBytes {
		return false
	}
	d.add(r.number, page, bytes)
	r.unsent += bytes
	r.lastEnd = wire.EndOf(page)
	return true
}

// leave tells the client to look to the follower's own call, if it is not.
func (r *route) leave() {
	d := r.shared
	if d == nil {
		return
	}
	r.shared = nil
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.ended {
		d.add(r.number, new(streambed.Page), spanBytes)
	}
}

// message returns a page for the follower's own call. If it could have been delivered, the next is expected to be.
func (r *route) message(page *streambed.Page) *wire.Page {
	// A follower that was just sent back is not asked over again at once.
	steady := r.shared == nil && r.name != "" && r.lastEnd.Continues(page) && pageBytes(page) <= inflight.FreeBytes
	r.leave()
	r.lastEnd = wire.EndOf(page)
	message := wire.Encode[*wire.Page](*page)
	if steady {
		if d, ok := r.server.dispatchers.Load(r.name); ok {
			r.shared, message.Deliveries = d.(*dispatcher), true
		}
	}
	return message
}
