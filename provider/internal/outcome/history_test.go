package outcome_test

import (
	"slices"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/temporal"
)

const run = "run"

// These are the identities of a worker with the plugin, of one with its first release, and of one with neither.
var (
	withPlugin    = temporal.Stamp{Store: "store"}.Onto("worker")
	withVersion1  = "worker sb1:store"
	withoutPlugin = "worker"
)

// A history builds a run's events as a server does. Each is a second after the one before.
type history struct {
	events []*historypb.HistoryEvent
	now    time.Time
	// lastTask is the id of the last task's completion.
	lastTask int64
}

// A scheduled is an activity in a history.
type scheduled struct {
	id    string
	event int64
	at    time.Time
}

func (a scheduled) producer(run string) string { return outcome.Producer(run, a.id, a.at) }

// newHistory returns that of a run whose first task has completed.
func newHistory(identity string) *history {
	h := &history{now: time.Unix(1_800_000_000, 0)}
	h.add(enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED)
	h.task(identity)
	return h
}

func (h *history) tick() time.Time {
	h.now = h.now.Add(time.Second)
	return h.now
}

func (h *history) add(kind enumspb.EventType) *historypb.HistoryEvent {
	event := &historypb.HistoryEvent{EventId: h.last() + 1, EventTime: timestamppb.New(h.tick()), EventType: kind}
	h.events = append(h.events, event)
	return event
}

func (h *history) last() int64 { return int64(len(h.events)) }

// task adds a task that completes, and returns the id of the event that started it.
func (h *history) task(identity string) (started int64) {
	h.add(enumspb.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED)
	started = h.add(enumspb.EVENT_TYPE_WORKFLOW_TASK_STARTED).GetEventId()
	h.add(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED).Attributes = &historypb.HistoryEvent_WorkflowTaskCompletedEventAttributes{
		WorkflowTaskCompletedEventAttributes: &historypb.WorkflowTaskCompletedEventAttributes{Identity: identity, StartedEventId: started},
	}
	h.lastTask = h.last()
	return started
}

func (h *history) schedule(id string, waits bool) scheduled {
	header := map[string]*commonpb.Payload{}
	if waits {
		outcome.MarkWaits(header)
	}
	h.add(enumspb.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED).Attributes = &historypb.HistoryEvent_ActivityTaskScheduledEventAttributes{
		ActivityTaskScheduledEventAttributes: &historypb.ActivityTaskScheduledEventAttributes{
			ActivityId: id, WorkflowTaskCompletedEventId: h.lastTask, Header: &commonpb.Header{Fields: header},
		},
	}
	return scheduled{id, h.last(), h.now}
}

func (h *history) requestCancel(a scheduled) {
	h.add(enumspb.EVENT_TYPE_ACTIVITY_TASK_CANCEL_REQUESTED).Attributes = &historypb.HistoryEvent_ActivityTaskCancelRequestedEventAttributes{
		ActivityTaskCancelRequestedEventAttributes: &historypb.ActivityTaskCancelRequestedEventAttributes{ScheduledEventId: a.event},
	}
}

// close closes an activity, and returns when its last attempt started. With attempt 0, none was running.
func (h *history) close(a scheduled, attempt int32, how streambed.Outcome) (started int64) {
	if attempt > 0 {
		h.add(enumspb.EVENT_TYPE_ACTIVITY_TASK_STARTED).Attributes = &historypb.HistoryEvent_ActivityTaskStartedEventAttributes{
			ActivityTaskStartedEventAttributes: &historypb.ActivityTaskStartedEventAttributes{ScheduledEventId: a.event, Attempt: attempt},
		}
		started = h.now.UnixMicro()
	}
	switch how {
	case streambed.Completed:
		h.add(enumspb.EVENT_TYPE_ACTIVITY_TASK_COMPLETED).Attributes = &historypb.HistoryEvent_ActivityTaskCompletedEventAttributes{
			ActivityTaskCompletedEventAttributes: &historypb.ActivityTaskCompletedEventAttributes{ScheduledEventId: a.event},
		}
	case streambed.Failed:
		h.add(enumspb.EVENT_TYPE_ACTIVITY_TASK_FAILED).Attributes = &historypb.HistoryEvent_ActivityTaskFailedEventAttributes{
			ActivityTaskFailedEventAttributes: &historypb.ActivityTaskFailedEventAttributes{ScheduledEventId: a.event},
		}
	case streambed.TimedOut:
		h.add(enumspb.EVENT_TYPE_ACTIVITY_TASK_TIMED_OUT).Attributes = &historypb.HistoryEvent_ActivityTaskTimedOutEventAttributes{
			ActivityTaskTimedOutEventAttributes: &historypb.ActivityTaskTimedOutEventAttributes{ScheduledEventId: a.event},
		}
	default:
		h.add(enumspb.EVENT_TYPE_ACTIVITY_TASK_CANCELED).Attributes = &historypb.HistoryEvent_ActivityTaskCanceledEventAttributes{
			ActivityTaskCanceledEventAttributes: &historypb.ActivityTaskCanceledEventAttributes{ScheduledEventId: a.event},
		}
	}
	return started
}

func (h *history) startChild(runID string) {
	h.add(enumspb.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_STARTED).Attributes = &historypb.HistoryEvent_ChildWorkflowExecutionStartedEventAttributes{
		ChildWorkflowExecutionStartedEventAttributes: &historypb.ChildWorkflowExecutionStartedEventAttributes{
			WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: "child", RunId: runID},
		},
	}
}

func (h *history) closeChild(workflowID string, how streambed.Outcome) {
	child := &commonpb.WorkflowExecution{WorkflowId: workflowID}
	switch how {
	case streambed.Completed:
		h.add(enumspb.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_COMPLETED).Attributes = &historypb.HistoryEvent_ChildWorkflowExecutionCompletedEventAttributes{
			ChildWorkflowExecutionCompletedEventAttributes: &historypb.ChildWorkflowExecutionCompletedEventAttributes{WorkflowExecution: child},
		}
	case streambed.Failed:
		h.add(enumspb.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_FAILED).Attributes = &historypb.HistoryEvent_ChildWorkflowExecutionFailedEventAttributes{
			ChildWorkflowExecutionFailedEventAttributes: &historypb.ChildWorkflowExecutionFailedEventAttributes{WorkflowExecution: child},
		}
	case streambed.TimedOut:
		h.add(enumspb.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_TIMED_OUT).Attributes = &historypb.HistoryEvent_ChildWorkflowExecutionTimedOutEventAttributes{
			ChildWorkflowExecutionTimedOutEventAttributes: &historypb.ChildWorkflowExecutionTimedOutEventAttributes{WorkflowExecution: child},
		}
	case streambed.Canceled:
		h.add(enumspb.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_CANCELED).Attributes = &historypb.HistoryEvent_ChildWorkflowExecutionCanceledEventAttributes{
			ChildWorkflowExecutionCanceledEventAttributes: &historypb.ChildWorkflowExecutionCanceledEventAttributes{WorkflowExecution: child},
		}
	default:
		h.add(enumspb.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_TERMINATED).Attributes = &historypb.HistoryEvent_ChildWorkflowExecutionTerminatedEventAttributes{
			ChildWorkflowExecutionTerminatedEventAttributes: &historypb.ChildWorkflowExecutionTerminatedEventAttributes{WorkflowExecution: child},
		}
	}
}

// reset returns the history of a new run: a copy through the start of a task, that task's failure, and the task again.
func (h *history) reset(baseRun, newRun string, taskStarted int64) *history {
	fork := &history{events: slices.Clone(h.events[:taskStarted]), now: h.now}
	fork.add(enumspb.EVENT_TYPE_WORKFLOW_TASK_FAILED).Attributes = &historypb.HistoryEvent_WorkflowTaskFailedEventAttributes{
		WorkflowTaskFailedEventAttributes: &historypb.WorkflowTaskFailedEventAttributes{BaseRunId: baseRun, NewRunId: newRun},
	}
	fork.task(withPlugin)
	return fork
}

func (h *history) backward(yield func(*historypb.HistoryEvent, error) bool) {
	for _, event := range slices.Backward(h.events) {
		if !yield(event, nil) {
			return
		}
	}
}

// learn gives a ledger the events that matter, as its callers do.
func learn(ledger *outcome.Ledger, events []*historypb.HistoryEvent) *outcome.Ledger {
	for _, event := range events {
		if outcome.Matters(event) {
			ledger.Learn(event)
		}
	}
	return ledger
}
