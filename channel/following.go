package channel

import (
	"cmp"
	"context"
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A following is this process's hold on one subscription.
type following struct {
	address Address
	log     streambed.StreamID
	// member is its id among the listeners of an independent channel.
	member string
	// refusal is set in place of all those.
	refusal *Refusal

	tap *tap
	// counted is the log's count of notifications when the run was last sent a batch.
	counted int64
}

// join makes a subscription that has committed known to its channel.
func (h *Hub) join(ctx context.Context, stream *streambed.Info, run string, s *protocol.Subscription) (*following, error) {
	f := &following{address: addressFor(stream, run, s)}
	err := h.use(ctx, &f.address, func(log *streambed.Info) error {
		if f.log, f.counted = log.ID, log.End; s.Linked {
			return nil
		}
		m := member{stream.ID, stream.Name.ID, run, s.Number}
		f.member = m.id()
		return h.add(ctx, log, protocol.Listener{ID: f.member, Data: encode(m)})
	})
	if limit, ok := errors.AsType[*streambed.LimitError](err); ok {
		return &following{refusal: (*Refusal)(limit)}, nil
	}
	return f, err
}

func (f *following) read() reading {
	if f.tap == nil {
		return reading{}
	}
	return f.tap.read()
}

func (f *following) close() {
	if f.tap != nil {
		f.tap.close()
	}
}

// Due returns what the run that listens on a workflow's stream has yet to be told, with
// no waiting and no outbox. It is for a host that runs the workflow itself, such as a test's.
func (h *Hub) Due(ctx context.Context, stream *streambed.Info) (Batch, error) {
	subs, err := h.store.Subscriptions(ctx, protocol.SubscriptionsRequest{Stream: stream.ID})
	batch := nextBatch(&subs, func(s *protocol.Subscription) (item Item) {
		f, failure := h.join(ctx, stream, subs.Run, s)
		if item.Refusal = f.refusal; failure == nil && f.refusal == nil {
			if failure = h.refresh(ctx, &f.address, &f.log); failure == nil {
				item.Notification, failure = h.latest(ctx, &f.address, f.log)
			}
		}
		err = cmp.Or(err, failure)
		return item
	})
	return batch, err
}
