package provider

import (
	"context"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// resumeEvery paces the search for unfinished work.
const resumeEvery = 5 * time.Second

// resumeLoop takes up the work that the store lists, which other processes, dead or alive, may have left.
func (p *Provider) resumeLoop() {
	ctx := p.process.Context
	for flow.Pause(ctx, resumeEvery, p.newClient) == nil {
		_ = p.process.Retry(ctx, "listing unfinished work", streambed.StreamID{}, func() error { return p.resume(ctx) })
	}
}

func (p *Provider) resume(ctx context.Context) error {
	store, found := p.process.Store, backlogs{}
	for after := (streambed.StreamID{}); ; {
		pending, err := store.Pending(ctx, after)
		if err != nil {
			return err
		}
		if len(pending) == 0 {
			found.report(p.process.Clients.All())
			return nil
		}
		for _, work := range pending {
			after = work.Stream
			if work.Staged {
				// Settling it says what is wrong with a stream that cannot be described.
				if info, err := store.Describe(ctx, work.Stream); err == nil {
					found.add(&info)
				}
				p.committer.SettleLater(work.Stream)
			}
			if work.Watched || work.Subscribed {
				p.committer.Delivery.Ensure(work.Stream)
			}
			if work.Callbacks {
				p.callbacks.Ensure(work.Stream)
			}
		}
	}
}

// A backlog is the unsettled stages of one namespace.
type backlog struct {
	stages int
	oldest time.Duration
}

type backlogs map[string]backlog

func (all backlogs) add(stream *streambed.Info) {
	b := all[stream.Name.Namespace]
	for _, task := range stream.Stages {
		b.stages, b.oldest = b.stages+1, max(b.oldest, time.Since(task.Staged))
	}
	all[stream.Name.Namespace] = b
}

func (all backlogs) report(clients []*temporal.Client) {
	for _, client := range clients {
		client.Metrics().Gauge(process.StagesUnsettled).Update(float64(all[client.Namespace].stages))
		client.Metrics().Gauge(process.OldestStageSeconds).Update(all[client.Namespace].oldest.Seconds())
	}
}
