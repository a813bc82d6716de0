package historytest

import (
	"encoding/base64"
	"fmt"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed/provider/workflowstreams"
)

// serving imports a log, hands over, and then drains.
func serving(ctx workflow.Context, prior *workflowstreams.State, run int) error {
	_, err := workflowstreams.Serve(ctx, prior)
	must(err)
	must(status.Publish(ctx, fmt.Sprint("run ", run)))
	if workflow.GetSignalChannel(ctx, "next").Receive(ctx, nil); run < 3 {
		return workflow.NewContinueAsNewError(ctx, "workflowstreams", nil, run+1)
	}
	return status.Publish(ctx, "ending")
}

func driveServing(s *studio) {
	const prefix = "__temporal_workflow_stream_"
	items := func(value string) []workflowstreams.Item {
		payload, err := converter.GetDefaultDataConverter().ToPayload(value)
		s.ok(nil, err)
		data, err := proto.Marshal(payload)
		s.ok(nil, err)
		return []workflowstreams.Item{{Topic: "tokens", Data: base64.StdEncoding.EncodeToString(data)}}
	}
	publish := func(publisher string, sequence int, value string) {
		s.signal(prefix+"publish", map[string]any{"items": items(value), "publisher_id": publisher, "sequence": sequence})
	}
	var page struct {
		Next int64 `json:"next_offset"`
	}
	pollTo := func(end int64) {
		for page.Next < end {
			poll, err := s.client.UpdateWorkflow(s.ctx, client.UpdateWorkflowOptions{
				WorkflowID: s.name, UpdateName: prefix + "poll", Args: []any{map[string]any{"from_offset": page.Next}}, WaitForStage: client.WorkflowUpdateStageCompleted,
			})
			s.ok(nil, err)
			s.ok(nil, poll.Get(s.ctx, &page))
		}
	}
	s.start(&workflowstreams.State{BaseOffset: 40, Log: items("imported"), PublisherSequences: map[string]int64{"old": 4}}, 1)
	pollTo(42)
	publish("new", 1, "signalled")
	pollTo(43)
	s.signal("next", nil)

	s.await("run 2")
	publish("old", 4, "a duplicate")
	publish("old", 5, "handed over")
	pollTo(45)
	s.signal("next", nil)

	// The last run stays for the subscriber, who does not come back.
	s.await("run 3")
	s.signal("next", nil)
}
