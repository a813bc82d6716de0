package temporal

import (
	"context"
	"errors"
	"iter"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// historyPage is small because what the provider seeks is near one end.
const historyPage = 64

// Events is a run's History, in one direction.
type Events = iter.Seq2[*historypb.HistoryEvent, error]

const (
	allEvents  = enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT
	closeEvent = enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT
)

// history yields a run's events from the first. With wait it goes on until the run closes, and the caller holds a slot for that.
func (s Server) history(ctx context.Context, run Run, only enumspb.HistoryEventFilterType, wait bool) Events {
	timeout := callTimeout
	if wait {
		timeout = pollTimeout
	}
	return paged(func(token []byte) ([]*historypb.HistoryEvent, []byte, error) {
		resp, err := call(ctx, s, timeout, s.service.GetWorkflowExecutionHistory, &workflowservice.GetWorkflowExecutionHistoryRequest{
			Namespace: s.Namespace, Execution: run.execution(), MaximumPageSize: historyPage, NextPageToken: token,
			HistoryEventFilterType: only, WaitNewEvent: wait, SkipArchival: true,
		})
		events, undecoded := sdkhooks.EventsOf(resp)
		return events, resp.GetNextPageToken(), errors.Join(err, undecoded)
	})
}

// HistoryBackward yields a run's events from the last.
func (s Server) HistoryBackward(ctx context.Context, run Run) Events {
	return paged(func(token []byte) ([]*historypb.HistoryEvent, []byte, error) {
		resp, err := call(ctx, s, callTimeout, s.service.GetWorkflowExecutionHistoryReverse, &workflowservice.GetWorkflowExecutionHistoryReverseRequest{
			Namespace: s.Namespace, Execution: run.execution(), MaximumPageSize: historyPage, NextPageToken: token,
		})
		return resp.GetHistory().GetEvents(), resp.GetNextPageToken(), err
	})
}

func paged[T any](fetch func(token []byte) (items []T, next []byte, _ error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var token []byte
		var none T
		for {
			items, next, err := fetch(token)
			if err != nil {
				yield(none, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if len(next) == 0 {
				return
			}
			token = next
		}
	}
}

// RunEnd returns how an event closes its run, and the run that follows, if any. For any other event it returns no outcome.
func RunEnd(event *historypb.HistoryEvent) (next string, outcome streambed.Outcome) {
	switch event.GetEventType() {
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED:
		return event.GetWorkflowExecutionCompletedEventAttributes().GetNewExecutionRunId(), streambed.Completed
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW:
		return event.GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId(), streambed.Completed
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED:
		return event.GetWorkflowExecutionFailedEventAttributes().GetNewExecutionRunId(), streambed.Failed
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT:
		return event.GetWorkflowExecutionTimedOutEventAttributes().GetNewExecutionRunId(), streambed.TimedOut
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED:
		return "", streambed.Canceled
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED:
		return "", streambed.Terminated
	default:
		return "", ""
	}
}

// ActivityEnd returns the event that scheduled the activity which this one closes, and how. For any other event it returns no outcome.
func ActivityEnd(event *historypb.HistoryEvent) (scheduled int64, outcome streambed.Outcome) {
	switch event.GetEventType() {
	case enumspb.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
		return event.GetActivityTaskCompletedEventAttributes().GetScheduledEventId(), streambed.Completed
	case enumspb.EVENT_TYPE_ACTIVITY_TASK_FAILED:
		return event.GetActivityTaskFailedEventAttributes().GetScheduledEventId(), streambed.Failed
	case enumspb.EVENT_TYPE_ACTIVITY_TASK_TIMED_OUT:
		return event.GetActivityTaskTimedOutEventAttributes().GetScheduledEventId(), streambed.TimedOut
	case enumspb.EVENT_TYPE_ACTIVITY_TASK_CANCELED:
		return event.GetActivityTaskCanceledEventAttributes().GetScheduledEventId(), streambed.Canceled
	default:
		return 0, ""
	}
}
