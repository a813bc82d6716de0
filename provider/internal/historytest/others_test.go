package historytest

import (
	"errors"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// others reads a standalone stream to its end, and is refused two more.
func others(ctx workflow.Context) error {
	must(status.Publish(ctx, "reading"))
	for record, err := range tokens.ReaderOn(ctx, streambed.Name{ID: "inbox"}).Records(ctx) {
		noteRecord(ctx, record, err)
	}
	for _, name := range []streambed.Name{{ID: "missing"}, {Owner: streambed.OwnerWorkflow, Namespace: "elsewhere", ID: "w"}} {
		_, err := tokens.ReaderOn(ctx, name).Next(ctx)
		note(ctx, "not found: %t, invalid: %t", errors.Is(err, streambed.ErrNotFound), errors.Is(err, streambed.ErrInvalid))
	}
	return nil
}

func driveOthers(s *studio) {
	inbox := s.streams.Standalone("inbox")
	s.ok(nil, inbox.Create(s.ctx, streambed.Policy{}))
	p, err := tokens.ProducerOn(s.ctx, inbox, streambed.ProducerOptions{ID: "feeder"})
	s.ok(nil, err)
	s.ok(p.Append(s.ctx, "early"))
	s.start()
	s.await("reading")
	s.ok(p.Append(s.ctx, "late"))
	s.ok(nil, inbox.Close(s.ctx))
}

// subAgent, as the child, publishes and reads until its parent has closed.
func subAgent(ctx workflow.Context, isChild bool) error {
	if !isChild {
		options := workflow.ChildWorkflowOptions{WorkflowID: "helper", ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON}
		workflow.ExecuteChildWorkflow(workflow.WithChildOptions(provider.ShareStream(ctx), options), "subagent", true)
		take(ctx, tokens.Reader(ctx), 1)
		return nil
	}
	must(tokens.Publish(ctx, "from the child"))
	for record, err := range tokens.Reader(ctx).Records(ctx) {
		noteRecord(ctx, record, err)
	}
	note(ctx, "closed: %t", errors.Is(tokens.Publish(ctx, "late"), streambed.ErrStreamClosed))
	return nil
}

func driveSubAgent(s *studio) {
	s.start(false)
	s.finish()
	s.ok(nil, s.client.GetWorkflow(s.ctx, "helper", "").Get(s.ctx, nil))
}
