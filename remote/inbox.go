package remote

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/remote/internal/wire"
)

// maxInboxDeliveries bounds what waits for a follower. Each delivery keeps the whole of its message in memory.
const maxInboxDeliveries = streamWindowBytes / deliveryBatchBytes

// A receiver is the client's end of one Deliveries call. It never waits for a follower.
type receiver struct {
	name string

	// mu also guards the inboxes.
	mu      sync.Mutex
	inboxes map[uint64]*inbox
	next    uint64
	broken  bool
}

// An inbox holds the deliveries of one Follow call.
type inbox struct {
	*receiver
	number uint64
	wake   chan struct{}

	queue []wire.Delivery
	// cut says that what follows the queue was dropped or never came. The follower goes on with a new call.
	cut bool
}

// currentReceiver returns the client's receiver, opening another if the last has broken.
func (c *Client) currentReceiver(wait grpc.CallOption) *receiver {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.receiver != nil && !c.receiver.isBroken() {
		return c.receiver
	}
	r := &receiver{name: rand.Text(), inboxes: map[uint64]*inbox{}, broken: c.open.Err() != nil}
	c.receiver = r
	if !r.broken {
		c.background.Go(func() {
			defer r.end()
			// Followers go on by their own calls, where they meet the cause if it lasts.
			_ = r.run(c, wait)
		})
	}
	return r
}

func (r *receiver) isBroken() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.broken
}

func (r *receiver) run(c *Client, wait grpc.CallOption) error {
	ctx, cancel := context.WithCancel(c.open)
	defer cancel()
	stream, err := c.rpc.Deliveries(metadata.AppendToOutgoingContext(ctx, deliveriesHeader, r.name), new(empty), wait)
	for err == nil {
		var batch *wire.DeliveryBatch
		if batch, err = stream.Recv(); err == nil {
			r.mu.Lock()
			err = batch.Each(r.put)
			r.mu.Unlock()
		}
	}
	return err
}

// put is called with mu held.
func (r *receiver) put(follower uint64, d wire.Delivery) {
	in := r.inboxes[follower]
	if in == nil || in.cut {
		return
	}
	in.cut = len(in.queue) == maxInboxDeliveries
	if !in.cut {
		in.queue = append(in.queue, d)
	}
	flow.Nudge(in.wake)
}

func (r *receiver) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broken = true
	for _, in := range r.inboxes {
		in.cut = true
		flow.Nudge(in.wake)
	}
}

// newInbox returns an inbox that lasts as long as ctx, and the context for its Follow call.
func (r *receiver) newInbox(ctx context.Context) (*inbox, context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next++
	in := &inbox{receiver: r, number: r.next, wake: make(chan struct{}, 1), cut: r.broken}
	r.inboxes[in.number] = in
	context.AfterFunc(ctx, in.close)
	return in, metadata.AppendToOutgoingContext(ctx, deliveriesHeader, r.name+"/"+strconv.FormatUint(in.number, 10))
}

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.inboxes, in.number)
	in.queue, in.cut = nil, true
	flow.Nudge(in.wake)
}

// take waits for the next delivery. There is none once the inbox is cut and empty.
func (in *inbox) take() (d wire.Delivery, ok bool) {
	for {
		in.mu.Lock()
		ok, cut := len(in.queue) > 0, in.cut
		if ok {
			d = in.queue[0]
			in.queue = slices.Delete(in.queue, 0, 1)
		}
		in.mu.Unlock()
		if ok || cut {
			return d, ok
		}
		<-in.wake
	}
}
