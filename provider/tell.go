package provider

import (
	"context"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/internal/flow"
)

// tellRun sends a workflow its notifications for as long as some run of it listens.
func (p *Provider) tellRun(id streambed.StreamID) {
	p.ensure(p.tellers, id, "notifying a workflow", func(*job) error {
		info, err := p.store.Describe(p.ctx, id)
		if err == nil {
			// A process that cannot reach the run must not take its turns.
			_, err = p.serverFor(info.Name.Namespace)
		}
		if err != nil {
			return err
		}
		return p.hub.TellRun(p.ctx, &info, signaller{p, &info})
	})
}

// A signaller is the [channel.Sender] for one workflow.
type signaller struct {
	p      *Provider
	stream *streambed.Info
}

func (s signaller) Send(ctx context.Context, run string, batch streambed.ChannelBatch) error {
	server, err := s.p.serverFor(s.stream.Name.Namespace)
	if err != nil {
		return err
	}
	return flow.Ignore(server.tell(ctx, s.stream, run, &batchKind, batch.Number, batch.Data), streambed.ErrNotWatching)
}

func (signaller) Pause(load int64) time.Duration { return wakePause(0, load) }

// callBack makes those of a channel's callbacks that this process allows, for as long as it has any.
func (p *Provider) callBack(log streambed.StreamID) {
	if len(p.options.allowed) == 0 {
		return
	}
	p.ensure(p.callers, log, "making callbacks", func(*job) error {
		info, err := p.store.Describe(p.ctx, log)
		if err != nil {
			return err
		}
		caller := channel.NewCaller(p.options.allowed, func(listener string, err error) {
			p.metrics().Counter(callbacksFailed).Inc(1)
			p.logger().Warn("streambed: a callback failed", "Listener", listener, "Error", err)
		})
		defer caller.Close()
		return p.hub.CallBack(p.ctx, &info, caller)
	})
}
