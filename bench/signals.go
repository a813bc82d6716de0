package main

import (
	"context"
	"errors"
	"iter"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"
)

const (
	signals = "signals"
	// pollBytes is about what one poll returns.
	pollBytes = 1 << 20
)

// A signalsRelay is the pattern of Temporal's Workflow Streams: the log is the
// workflow's state, which signals add to and long-polling updates read.
type signalsRelay struct{ *host }

type item struct {
	Topic string `json:"topic"`
	// Data is a Payload.
	Data []byte `json:"data"`
}

func (signalsRelay) workflow(ctx workflow.Context) error {
	var log []item
	err := workflow.SetUpdateHandler(ctx, "poll", func(ctx workflow.Context, from int) ([]item, error) {
		err := workflow.Await(ctx, func() bool { return len(log) > from })
		to := from
		for size := 0; to < len(log) && size < pollBytes; to++ {
			size += len(log[to].Data)*4/3 + len(`{"topic":"events","data":""},`)
		}
		return log[from:to], err
	})
	startActivity(ctx)
	for published := workflow.GetSignalChannel(ctx, "publish"); err == nil; {
		var items []item
		published.Receive(ctx, &items)
		log = append(log, items...)
	}
	return err
}

func (r signalsRelay) publisher(ctx context.Context, batch int) (func(event) error, error) {
	var items []item
	return func(e event) error {
		payload, encodeErr := converter.GetDefaultDataConverter().ToPayload(e)
		data, err := proto.Marshal(payload)
		if items = append(items, item{eventTopic.Name(), data}); len(items) == batch {
			err, items = errors.Join(err, r.SignalWorkflow(ctx, workflowID, "", "publish", items)), items[:0]
		}
		return errors.Join(encodeErr, err)
	}, nil
}

func (r signalsRelay) subscribe() iter.Seq2[event, error] {
	return func(yield func(event, error) bool) {
		for from := 0; ; {
			var items []item
			if err := r.update("poll", &items, from); err != nil {
				yield(event{}, err)
				return
			}
			for _, item := range items {
				var payload commonpb.Payload
				var e event
				err := errors.Join(proto.Unmarshal(item.Data, &payload), converter.GetDefaultDataConverter().FromPayload(&payload, &e))
				if !yield(e, err) {
					return
				}
			}
			from += len(items)
		}
	}
}
