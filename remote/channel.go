package remote

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/remote/internal/wire"
)

type scheduleRequest struct {
	Stream streambed.StreamID
	Run    string
	Batch  streambed.ChannelBatch
}

// SetListener implements [streambed.ChannelStore].
func (c *Client) SetListener(ctx context.Context, req streambed.ListenerRequest) (streambed.Listener, error) {
	if err := req.Validate(); err != nil {
		return streambed.Listener{}, err
	}
	return call[streambed.Listener](ctx, c, c.rpc.SetListener, req)
}

// Listeners implements [streambed.ChannelStore].
func (c *Client) Listeners(ctx context.Context, req streambed.ListenersRequest) (streambed.Listeners, error) {
	return call[streambed.Listeners](ctx, c, c.rpc.Listeners, req)
}

// Subscriptions implements [streambed.ChannelStore].
func (c *Client) Subscriptions(ctx context.Context, req streambed.SubscriptionsRequest) (streambed.Subscriptions, error) {
	return call[streambed.Subscriptions](ctx, c, c.rpc.Subscriptions, req)
}

// Schedule implements [streambed.ChannelStore].
func (c *Client) Schedule(ctx context.Context, id streambed.StreamID, run string, batch streambed.ChannelBatch) (streambed.ChannelBatch, error) {
	if err := batch.Validate(); err != nil {
		return streambed.ChannelBatch{}, err
	}
	return call[streambed.ChannelBatch](ctx, c, c.rpc.Schedule, scheduleRequest{id, run, batch})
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
	return answer[*wire.Listener](in, func(r streambed.ListenerRequest) (streambed.Listener, error) { return s.store.SetListener(ctx, r) })
}

func (s service) Listeners(ctx context.Context, in *wire.ListenersRequest) (*wire.ListenerList, error) {
	return await[*wire.ListenerList](ctx, s, in, s.store.Listeners)
}

func (s service) Subscriptions(ctx context.Context, in *wire.SubscriptionsRequest) (*wire.RunSubscriptions, error) {
	return await[*wire.RunSubscriptions](ctx, s, in, s.store.Subscriptions)
}

func (s service) Schedule(ctx context.Context, in *wire.ScheduleRequest) (*wire.Batch, error) {
	return answer[*wire.Batch](in, func(r scheduleRequest) (streambed.ChannelBatch, error) {
		return s.store.Schedule(ctx, r.Stream, r.Run, r.Batch)
	})
}
