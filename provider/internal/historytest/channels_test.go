package historytest

import (
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

func channels(ctx workflow.Context) error {
	receive := func(c *provider.Channel, err error) *provider.Channel {
		must(err)
		n, err := c.Receive(ctx)
		var text string
		if n.Metadata != nil {
			must(n.Decode("text", &text))
		}
		note(ctx, "%s: %d of %q owner %q %q %q position %q closed %q text %q %s",
			c.Name(), n.Counter, n.Channel, n.Owner.Kind, n.Owner.ID, n.Owner.Run, n.Position, n.Closed, text, describe(err))
		return c
	}
	must(receive(provider.SubscribeChannel(ctx, "news")).Unsubscribe(ctx))
	receive(provider.SubscribeChannel(ctx, "news"))
	receive(provider.SubscribeChannel(ctx, "stream/orders"))
	receive(provider.SubscribeChannel(ctx, "full"))
	must(status.Publish(ctx, "waiting"))
	receive(provider.LinkedChannel(ctx, "approvals"))
	return nil
}

func driveChannels(s *studio) {
	notify := func(ref provider.ChannelRef, counter int64) {
		s.ok(s.streams.Channels().Notify(s.ctx, provider.NotifyRequest{Channel: ref, Counter: counter, Position: []byte("here"), Metadata: map[string]any{"text": "hello"}}))
	}
	notify(provider.ChannelRef{Name: "news"}, 7)
	s.ok(s.store.Create(s.ctx, streambed.Name{ID: "orders"}, streambed.CreateOptions{Entries: []streambed.Entry{{}}, Close: streambed.Completed}))
	// The provider allows no destination, so these are never called.
	for range protocol.MaxListeners {
		_, _, err := channel.NewHub(s.store, nil).Register(s.ctx, channel.Address{Namespace: s.server.Namespace, Name: "full"}, channel.Callback{URL: "https://example.com"})
		s.ok(nil, err)
	}
	s.start()
	s.await("waiting")
	notify(provider.ChannelRef{Name: "approvals", WorkflowID: s.name}, 3)
}
