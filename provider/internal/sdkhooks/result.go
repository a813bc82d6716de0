package sdkhooks

import (
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
)

// A blocked Select takes the case of the first event that the SDK applies, before any workflow code has
// run. So an activity's result would win over the records that the activity wrote, unless something looks
// for those first. The one event that calls an interceptor as it is applied is a signal. The SDK ignores
// ActivityTaskStarted, which comes just before the result, so it is shown a private signal in its place.

// ResultSignal comes just before an activity's result. It is never in a real History.
const ResultSignal = "streambed.result"

// AnnounceResult returns a [ResultSignal] in place of an ActivityTaskStarted event, and any other event as it is.
func AnnounceResult(event *historypb.HistoryEvent) *historypb.HistoryEvent {
	if event.GetEventType() != enumspb.EVENT_TYPE_ACTIVITY_TASK_STARTED {
		return event
	}
	return &historypb.HistoryEvent{
		EventId: event.GetEventId(), EventTime: event.GetEventTime(), EventType: enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED,
		Attributes: &historypb.HistoryEvent_WorkflowExecutionSignaledEventAttributes{
			WorkflowExecutionSignaledEventAttributes: &historypb.WorkflowExecutionSignaledEventAttributes{SignalName: ResultSignal},
		},
	}
}

// A PageKey tells the pages of History that the SDK fetches for one task from all others, such as a
// user's own of the same run. The SDK puts the task's very execution, and not a copy, in those requests.
type PageKey *commonpb.WorkflowExecution

// PageKeyOf returns a task's key.
func PageKeyOf(task *WorkflowTask) PageKey { return task.GetWorkflowExecution() }

// PageIn returns the key and the page of a call for History, or nil for any other call.
func PageIn(req, reply any) (PageKey, *workflowservice.GetWorkflowExecutionHistoryResponse) {
	get, _ := req.(*workflowservice.GetWorkflowExecutionHistoryRequest)
	page, _ := reply.(*workflowservice.GetWorkflowExecutionHistoryResponse)
	return get.GetExecution(), page
}
