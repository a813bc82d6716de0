package workflowstreams

import (
	"errors"
	"strings"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// yieldEvery is how many items are published before other coroutines run. Recorded Histories depend on it.
const yieldEvery = 1024

// receive publishes what the signals bring. It never waits in Receive, where a signal would be neither queued nor published.
func (s *Server) receive(ctx workflow.Context) {
	for workflow.Await(ctx, func() bool { return s.signals.Len() > 0 }) == nil {
		var in publishInput
		// The SDK logs and drops a signal that does not decode.
		if !s.signals.ReceiveAsync(&in) || !s.publishers.advance(in.Publisher, in.Sequence, workflow.Now(ctx)) {
			continue
		}
		s.publishing = true
		for i, item := range in.Items {
			if err := s.publish(ctx, item); err != nil {
				workflow.GetLogger(ctx).Error("streambed: dropped an item from a Workflow Streams client",
					"Publisher", in.Publisher, "Sequence", in.Sequence, "Item", i, "Error", err)
			}
		}
		s.publishing = false
	}
}

func (s *Server) awaitPublished(ctx workflow.Context) {
	_ = workflow.Await(ctx, func() bool { return !s.publishing && s.signals.Len() == 0 })
}

// publish goes on in another task if this one is full.
func (s *Server) publish(ctx workflow.Context, item Item) error {
	if s.published++; s.published%yieldEvery == 0 {
		sdkhooks.Yield(ctx)
	}
	var value converter.RawValue
	var err error
	// A slow worker takes over a second to decode a task's worth, and would fail that task for ever.
	sdkhooks.WithoutDeadlockDetection(ctx, func() { value, err = item.value() })
	if err != nil {
		return err
	}
	for {
		err := provider.NewTopic[converter.RawValue](topicName(item.Topic)).Publish(ctx, value)
		if limit, ok := errors.AsType[*streambed.LimitError](err); !ok || !strings.HasPrefix(limit.What, "batch") {
			return err
		}
		s.flush(ctx)
	}
}
