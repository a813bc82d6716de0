package sdkhooks

import (
	"crypto/rand"
	"errors"
	"maps"
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"
)

// Workflow code cannot see the WorkflowTaskCompleted event of the task that it is replaying.
// But the SDK has always fetched that event by then, so a gRPC interceptor has seen it: in a
// task, or in a page of History. A replayer makes no calls, and gives its plugins the whole History.

// TaskIn returns the Workflow Task, or the query, that a reply of the server's brings to a worker, if any.
func TaskIn(reply any) (task *WorkflowTask) {
	switch reply := reply.(type) {
	case *WorkflowTask:
		task = reply
	case *workflowservice.StartWorkflowExecutionResponse:
		task = reply.GetEagerWorkflowTask()
	case *Completed:
		task = reply.GetWorkflowTask()
	}
	if len(task.GetTaskToken()) == 0 {
		return nil
	}
	return task
}

// EventsOf returns the events in a page of History. A server can be set to send them as it stores them.
func EventsOf(page *workflowservice.GetWorkflowExecutionHistoryResponse) (events []*historypb.HistoryEvent, err error) {
	events = slices.Clip(page.GetHistory().GetEvents())
	for _, blob := range page.GetRawHistory() {
		batch := new(historypb.History)
		err = errors.Join(err, proto.Unmarshal(blob.GetData(), batch))
		events = append(events, batch.GetEvents()...)
	}
	return events, err
}

const replayHeader = "streambed.replay"

// MarkReplay returns a copy of a History for a replayer, and a unique key that [TakeReplayKey] finds in the
// instance that replays it. The run id will not do: a replayer gives a reset run that of the original.
func MarkReplay(history *historypb.History) (marked *historypb.History, key string) {
	events := slices.Clone(history.GetEvents())
	if len(events) == 0 || events[0].GetWorkflowExecutionStartedEventAttributes() == nil {
		return &historypb.History{Events: events}, ""
	}
	key = rand.Text()
	events[0] = proto.CloneOf(events[0])
	started := events[0].GetWorkflowExecutionStartedEventAttributes()
	fields := map[string]*commonpb.Payload{}
	maps.Copy(fields, started.GetHeader().GetFields())
	fields[replayHeader] = &commonpb.Payload{Metadata: map[string][]byte{replayHeader: []byte(key)}}
	started.Header = &commonpb.Header{Fields: fields}
	return &historypb.History{Events: events}, key
}

// TakeReplayKey removes the key of [MarkReplay] from the workflow's header. It is empty outside a replayer.
func TakeReplayKey(ctx workflow.Context) string {
	header := interceptor.WorkflowHeader(ctx)
	key := header[replayHeader].GetMetadata()[replayHeader]
	delete(header, replayHeader)
	return string(key)
}
