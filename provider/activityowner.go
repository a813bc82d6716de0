package provider

import (
	"context"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"

	"github.com/streambed/streambed"
)

// An activityOwner asks about a standalone activity.
type activityOwner struct{ server }

var activityOutcomes = map[enumspb.ActivityExecutionStatus]streambed.Outcome{
	enumspb.ACTIVITY_EXECUTION_STATUS_COMPLETED:  streambed.Completed,
	enumspb.ACTIVITY_EXECUTION_STATUS_FAILED:     streambed.Failed,
	enumspb.ACTIVITY_EXECUTION_STATUS_CANCELED:   streambed.Canceled,
	enumspb.ACTIVITY_EXECUTION_STATUS_TERMINATED: streambed.Terminated,
	enumspb.ACTIVITY_EXECUTION_STATUS_TIMED_OUT:  streambed.TimedOut,
}

func (s activityOwner) look(ctx context.Context, name streambed.Name, _ string) (sighting, error) {
	resp, err := call(ctx, callTimeout, s.service.DescribeActivityExecution,
		&workflowservice.DescribeActivityExecutionRequest{Namespace: s.namespace, ActivityId: name.ID, RunId: name.Run})
	name.Run = resp.GetRunId()
	return sighting{name: name, home: stampOf(resp.GetInfo().GetLastWorkerIdentity()).home, outcome: activityOutcomes[resp.GetInfo().GetStatus()]}, err
}

func (s activityOwner) await(ctx context.Context, live sighting) error {
	_, err := call(ctx, pollTimeout, s.service.PollActivityExecution,
		&workflowservice.PollActivityExecutionRequest{Namespace: s.namespace, ActivityId: live.name.ID, RunId: live.name.Run})
	return err
}

// willStamp has a standalone activity's result say which store took its records.
// It has no History, so this is how a reader on another store finds out.
func (p *Provider) willStamp(info *activity.Info) {
	token := string(info.TaskToken)
	if _, already := p.owners.LoadOrStore(token, true); !already {
		// The result may never be sent.
		time.AfterFunc(time.Until(info.Deadline)+time.Minute, func() { p.owners.Delete(token) })
	}
}

func (p *Provider) stampActivity(req any) {
	var token []byte
	var identity *string
	switch req := req.(type) {
	case *workflowservice.RespondActivityTaskCompletedRequest:
		token, identity = req.GetTaskToken(), &req.Identity
	case *workflowservice.RespondActivityTaskFailedRequest:
		token, identity = req.GetTaskToken(), &req.Identity
	default:
		return
	}
	// A retry sends the same request, with the stamp still on it.
	if _, owns := p.owners.LoadAndDelete(string(token)); owns {
		*identity = stamp{home: p.store.ID()}.onto(*identity)
	}
}

// A workflowActivityOwner asks about the first activity with some id in one workflow run.
type workflowActivityOwner struct{ server }

func (s workflowActivityOwner) look(ctx context.Context, name streambed.Name, _ string) (sighting, error) {
	if name.Run == "" {
		_, status, err := s.current(ctx, name.ID)
		if name.Run = status.run; err != nil {
			return sighting{}, err
		}
	}
	found, err := s.locate(ctx, &execution{WorkflowId: name.ID, RunId: name.Run}, false)
	if err != nil {
		return sighting{}, err
	}
	outcome, err := s.outcome(ctx, name, false)
	return sighting{name: name, home: found.Home, outcome: outcome, run: name.Run}, err
}

func (s workflowActivityOwner) await(ctx context.Context, live sighting) error {
	_, err := s.outcome(ctx, live.name, true)
	return err
}

func (s workflowActivityOwner) outcome(ctx context.Context, name streambed.Name, wait bool) (streambed.Outcome, error) {
	var scheduled int64
	for event, err := range s.history(ctx, &execution{WorkflowId: name.ID, RunId: name.Run}, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT, wait) {
		if err != nil {
			return "", err
		}
		if scheduled == 0 && event.GetActivityTaskScheduledEventAttributes().GetActivityId() == name.Activity {
			scheduled = event.GetEventId()
		} else if of, outcome := activityEnd(event); outcome != "" && of == scheduled {
			return outcome, nil
		} else if _, outcome := runEnd(event); outcome != "" {
			return streambed.Ended, nil
		}
	}
	return "", nil
}

// activityEnd returns no outcome for an event that does not close an activity.
func activityEnd(event *historypb.HistoryEvent) (scheduled int64, outcome streambed.Outcome) {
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
