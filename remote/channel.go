package remote

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote/internal/wire"
)

type scheduleRequest struct {
	Stream streambed.StreamID
	Run    string
	Batch  protocol.ChannelBatch
}

// SetListener implements [protocol.ChannelStore].
func (c *Client) SetListener(ctx context.Context, req protocol.ListenerRequest) (protocol.Listener, error) {
	if err := req.Validate(); err != nil {
		return protocol.Listener{}, err
	}
	return call[protocol.Listener](ctx, c, c.rpc.SetListener, req)
}

// Listeners implements [protocol.ChannelStore].
func (c *Client) Listeners(ctx context.Context, req protocol.ListenersRequest) (protocol.Listeners, error) {
	return call[protocol.Listeners](ctx, c, c.rpc.Listeners, req)
}

// Subscriptions implements [protocol.ChannelStore].
func (c *Client) Subscriptions(ctx context.Context, req protocol.SubscriptionsRequest) (protocol.Subscriptions, error) {
	return call[protocol.Subscriptions](ctx, c, c.rpc.Subscriptions, req)
}

// Schedule implements [protocol.ChannelStore].
func (c *Client) Schedule(ctx context.Context, id streambed.StreamID, run string, batch protocol.ChannelBatch) (protocol.ChannelBatch, error) {
	if err := batch.Validate(); err != nil {
		return protocol.ChannelBatch{}, err
	}
	return call[protocol.ChannelBatch](ctx, c, c.rpc.Schedule, scheduleRequest{id, run, batch})
}

// await is answer for a call that may wait for ever.
func await[Out proto.Message, Request, Answer any](ctx context.Context, s service, in proto.Message, f func(context.Context, Request) (Answer, error)) (Out, error) {
	return answer[Out](in, func(r Request) (result Answer, err error) {
		err = s.lengthy(ctx, func(ctx context.Context) error {
			result, err = f(ctx, r)
			return err
		})
		return result, err
	})
}

func (s service) SetListener(ctx context.Context, in *wire.ListenerRequest) (*wire.Listener, error) {
	return answer[*wire.Listener](in, func(r protocol.ListenerRequest) (protocol.Listener, error) { return s.store.SetListener(ctx, r) })
}

func (s service) Listeners(ctx context.Context, in *wire.ListenersRequest) (*wire.ListenerList, error) {
	return await[*wire.ListenerList](ctx, s, in, s.store.Listeners)
}

func (s service) Subscriptions(ctx context.Context, in *wire.SubscriptionsRequest) (*wire.RunSubscriptions, error) {
	return answer[*wire.RunSubscriptions](in, func(r protocol.SubscriptionsRequest) (protocol.Subscriptions, error) {
		return s.store.Subscriptions(ctx, r)
	})
}

func (s service) Schedule(ctx context.Context, in *wire.ScheduleRequest) (*wire.Batch, error) {
	return answer[*wire.Batch](in, func(r scheduleRequest) (protocol.ChannelBatch, error) {
		return s.store.Schedule(ctx, r.Stream, r.Run, r.Batch)
	})
}
