package provider

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/interceptor"
	sdktemporal "go.temporal.io/sdk/temporal"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/loss"
)

// A retry that went on from a checkpoint whose records the store has lost would leave a hole in
// its output. So it is shown no heartbeat details, starts from the beginning, and supersedes all.

// findCheckpoint returns the activity's checkpoint, less what it keeps if the store has lost some of that.
func (a *attempt) findCheckpoint(ctx context.Context) (checkpoint, error) {
	marks, err := readCheckpoint(ctx, a.client)
	if len(marks) == 0 || err != nil {
		return nil, err
	}
	if a.lostCheckpoint, err = a.p.lacksAny(ctx, marks); err != nil {
		return nil, fmt.Errorf("streambed: checking the activity's checkpoint: %w", err)
	}
	if a.lostCheckpoint {
		for i, m := range marks {
			marks[i] = mark{Store: m.Store, Producer: m.Producer, Keep: streambed.Cursor{Stream: m.Keep.Stream}}
		}
	}
	return marks, nil
}

func (p *Provider) lacksAny(ctx context.Context, marks checkpoint) (bool, error) {
	if _, err := p.process.StoreID(ctx); err != nil {
		return false, err
	}
	for _, m := range marks {
		if lost, err := loss.Lacks(ctx, p.process.Store, m.Store, m.Keep); lost || err != nil {
			return lost, err
		}
	}
	return false, nil
}

// Init implements [interceptor.ActivityInboundInterceptor].
func (a *attempt) Init(outbound interceptor.ActivityOutboundInterceptor) error {
	return a.Next.Init(&heartbeatDetails{interceptor.ActivityOutboundInterceptorBase{Next: outbound}, a})
}

// heartbeatDetails hides those of a lost checkpoint.
type heartbeatDetails struct {
	interceptor.ActivityOutboundInterceptorBase
	attempt *attempt
}

func (h *heartbeatDetails) HasHeartbeatDetails(ctx context.Context) bool {
	return !h.attempt.lostCheckpoint && h.Next.HasHeartbeatDetails(ctx)
}

func (h *heartbeatDetails) GetHeartbeatDetails(ctx context.Context, into ...any) error {
	if h.attempt.lostCheckpoint {
		return sdktemporal.ErrNoData
	}
	return h.Next.GetHeartbeatDetails(ctx, into...)
}
