package channel

import (
	"cmp"
	"context"
	"crypto/rand"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// An Inbox follows the channels that one workflow has open, and says what its run has yet to be told.
// Any number of processes may have one for the same workflow. It is not safe for concurrent use.
type Inbox struct {
	hub *Hub
	// stream, name and cluster are all that is kept of the stream's Info, since every idle workflow has an inbox.
	stream  streambed.StreamID
	name    streambed.Name
	cluster string
	subs    protocol.Subscriptions
	open    map[Key]*following
	moved   chan struct{}
}

// NewInbox returns an empty inbox for the workflow that owns a stream.
func (h *Hub) NewInbox(stream *streambed.Info) *Inbox {
	return &Inbox{hub: h, stream: stream.ID, name: stream.Name, cluster: stream.Cluster, open: map[Key]*following{}, moved: make(chan struct{}, 1)}
}

// Moved is ready when one of the channels has changed.
func (in *Inbox) Moved() <-chan struct{} { return in.moved }

// Update leaves the channels that the run has closed, joins those that it has opened, and reports whether it joined any.
func (in *Inbox) Update(ctx context.Context, run string, listening protocol.Listening) (joined bool, _ error) {
	subs := protocol.Subscriptions{Run: run, Listening: listening}
	for key, f := range in.open {
		if run == in.subs.Run && find(&subs, key) != nil {
			continue
		}
		delete(in.open, key)
		f.close()
		if f.member == "" {
			continue
		}
		if err := in.hub.remove(ctx, f.log, f.member); err != nil {
			return false, err
		}
	}
	in.subs = subs
	for _, s := range listening.Channels {
		if in.open[KeyOf(&s)] == nil {
			if err := in.join(ctx, &s); err != nil {
				return false, err
			}
			joined = true
		}
		f := in.open[KeyOf(&s)]
		if latest := f.read().latest; f.refusal == nil && (latest == nil || latest.Counter < s.Accepted) {
			if err := in.hub.passCounter(ctx, &f.address, f.log, s.Accepted); err != nil {
				return false, err
			}
		}
	}
	return joined, nil
}

func (in *Inbox) join(ctx context.Context, s *protocol.Subscription) error {
	f, err := in.hub.join(ctx, &streambed.Info{ID: in.stream, Name: in.name, Cluster: in.cluster}, in.subs.Run, s)
	if err != nil {
		return err
	}
	if f.refusal == nil {
		f.tap = in.hub.tap(f.address, f.log, in.moved)
	}
	in.open[KeyOf(s)] = f
	return nil
}

// Next returns the run's next batch, which has no items if nothing is due.
// The error of a channel that has failed comes with it, so that it holds up no other.
func (in *Inbox) Next() (_ Batch, failed error) {
	batch := nextBatch(&in.subs, func(s *protocol.Subscription) Item {
		f := in.open[KeyOf(s)]
		now := f.read()
		failed = cmp.Or(failed, now.err)
		return Item{Notification: now.latest, Refusal: f.refusal}
	})
	return batch, failed
}

// Outrun reports whether some channel has taken more than one notification since the last call.
func (in *Inbox) Outrun() (outrun bool) {
	for _, f := range in.open {
		count := max(f.read().count, f.counted)
		outrun = outrun || count > f.counted+1
		f.counted = count
	}
	return outrun
}

// Close stops following. The run stays among each channel's listeners.
func (in *Inbox) Close() {
	for _, f := range in.open {
		f.close()
	}
}

// Seal returns the batch as an outbox takes it. No two results are equal, so a process can tell that the outbox has its own.
func (b Batch) Seal() protocol.ChannelBatch {
	b.Nonce = rand.Text()[:8]
	return protocol.ChannelBatch{Number: b.Number, Data: encode(b)}
}
