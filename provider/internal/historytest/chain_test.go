package historytest

import (
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

func resume(ctx workflow.Context) error {
	take(ctx, tokens.Reader(ctx, provider.Resume()), 2)
	if workflow.GetInfo(ctx).ContinuedExecutionRunID == "" {
		return workflow.NewContinueAsNewError(ctx, "resume")
	}
	return nil
}

func driveResume(s *studio) {
	s.append("zero", "one", "two", "three")
	s.start()
}

// reset reads on only once it has been reset, to before records that are reclaimed by then.
func reset(ctx workflow.Context) error {
	reader := tokens.Reader(ctx, streambed.Beginning().SkipTruncated())
	take(ctx, reader, 1)
	must(workflow.Sleep(ctx, time.Millisecond))
	var again bool
	info := workflow.GetInfo(ctx)
	must(workflow.SideEffect(ctx, func(workflow.Context) any { return info.WorkflowExecution.RunID != info.OriginalRunID }).Get(&again))
	if again {
		take(ctx, reader, 3)
	}
	return nil
}

func driveReset(s *studio) {
	id := s.append("first").Stream
	req := &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: s.server.Namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: s.name, RunId: s.start()}, Reason: "recording",
	}
	s.finish()
	for _, event := range s.history("").GetEvents() {
		if event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			req.WorkflowTaskFinishEventId = event.GetEventId()
		}
	}
	// No run reads these, so none pins them.
	info, err := s.stream().Describe(s.ctx)
	s.ok(nil, err)
	s.ok(nil, s.store.Reconcile(s.ctx, id, info.Generation, ""))
	json := streambed.NewMetadata(map[string][]byte{"encoding": []byte("json/plain")})
	for i, body := range []string{`"gone"`, `"kept"`} {
		s.ok(s.store.Append(s.ctx, streambed.AppendRequest{
			Stream: id, Producer: "late", Attempt: 1, Sequence: int64(i), Entries: []streambed.Entry{{Topic: "tokens", Metadata: json, Body: []byte(body)}},
		}))
	}
	s.ok(nil, s.store.Truncate(s.ctx, id, 2))
	s.ok(nil, s.store.Tidy(s.ctx))
	s.ok(s.client.ResetWorkflowExecution(s.ctx, req))
}

// adopted begins on a worker with no provider, so a signal gives it its store.
func adopted(ctx workflow.Context) error {
	workflow.GetSignalChannel(ctx, "read").Receive(ctx, nil)
	take(ctx, tokens.Reader(ctx), 1)
	return nil
}

func driveAdopted(s *studio) {
	s.worker.Stop()
	plain := s.serve(s.dial())
	s.start()
	// A query is answered after the first task.
	s.ok(s.client.QueryWorkflow(s.ctx, s.name, "", client.QueryTypeStackTrace))
	plain.Stop()
	s.append("first")
	s.worker = s.serve(s.client, s.scribe)
	s.signal("read", nil)
}
