package core

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/protocol"
)

// SetListener implements [protocol.ChannelStore].
func (m Methods) SetListener(ctx context.Context, req protocol.ListenerRequest) (listener protocol.Listener, err error) {
	if err := req.Validate(); err != nil {
		return listener, err
	}
	err = m.backend.Write(ctx, req.Stream, func(st *index.Stream, tx *index.Tx) (err error) {
		listener, err = st.SetListener(tx, &req)
		return err
	})
	return durable(listener, err)
}

// Listeners implements [protocol.ChannelStore].
func (m Methods) Listeners(ctx context.Context, req protocol.ListenersRequest) (listeners protocol.Listeners, err error) {
	if answered := false; req.After != 0 {
		err = m.backend.Watch(ctx, req.Stream, func(_ index.View, snapshot *index.Snapshot) error {
			answered = snapshot.Answers(&req)
			return nil
		}, func() (goOn, again bool) { return !answered, false })
	}
	if err == nil {
		// As a write, since a reader's view can be ahead of what is durable.
		err = m.backend.Write(ctx, req.Stream, func(st *index.Stream, tx *index.Tx) (err error) {
			listeners, err = st.Head.ListListeners(tx.View)
			return err
		})
	}
	return durable(listeners, err)
}

// Subscriptions implements [protocol.ChannelStore].
func (m Methods) Subscriptions(ctx context.Context, req protocol.SubscriptionsRequest) (protocol.Subscriptions, error) {
	return ask(ctx, m, req.Stream, func(v index.View, snapshot *index.Snapshot) (protocol.Subscriptions, error) {
		return snapshot.Subscriptions(v, &req)
	})
}

// Schedule implements [protocol.ChannelStore].
func (m Methods) Schedule(ctx context.Context, id streambed.StreamID, run string, batch protocol.ChannelBatch) (outbox protocol.ChannelBatch, err error) {
	if err := batch.Validate(); err != nil {
		return outbox, err
	}
	err = m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) (err error) {
		outbox, err = st.Schedule(tx, run, batch)
		return err
	})
	return durable(outbox, err)
}
