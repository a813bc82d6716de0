package temporal

import (
	"context"
	"time"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/streambed/streambed"
)

// A PendingActivity is one that a run is still waiting for, at its latest attempt.
type PendingActivity struct {
	Attempt int32
	// Scheduled and Started are that attempt's. Started is zero until a worker has it.
	Scheduled, Started time.Time
}

// PendingActivity returns the one with an id in a run that is open, or nil.
func (s Server) PendingActivity(ctx context.Context, run Run, activityID string) (*PendingActivity, error) {
	resp, err := call(ctx, s, callTimeout, s.service.DescribeWorkflowExecution,
		&workflowservice.DescribeWorkflowExecutionRequest{Namespace: s.Namespace, Execution: run.execution()})
	// A run that has closed still lists the activities that it left running.
	if err != nil || resp.GetWorkflowExecutionInfo().GetCloseTime() != nil {
		return nil, err
	}
	for _, info := range resp.GetPendingActivities() {
		if info.GetActivityId() != activityID {
			continue
		}
		pending := &PendingActivity{Attempt: info.GetAttempt(), Scheduled: info.GetScheduledTime().AsTime()}
		if started := info.GetLastStartedTime(); started != nil {
			pending.Started = started.AsTime()
		}
		return pending, nil
	}
	return nil, nil
}

// A ScheduledActivity is what History says of one.
type ScheduledActivity struct {
	// Time is that of the event which scheduled it.
	Time time.Time
	// Outcome is empty unless History has its end.
	Outcome streambed.Outcome
}

// ScheduledActivity returns the last activity with an id that a run had scheduled by some time, or nil.
func (s Server) ScheduledActivity(ctx context.Context, run Run, activityID string, by time.Time) (*ScheduledActivity, error) {
	outcomes := map[int64]streambed.Outcome{}
	for event, err := range s.HistoryBackward(ctx, run) {
		if err != nil {
			return nil, err
		}
		if scheduled, outcome := ActivityEnd(event); outcome != "" {
			outcomes[scheduled] = outcome
		}
		e, at := event.GetActivityTaskScheduledEventAttributes(), event.GetEventTime().AsTime()
		if e != nil && e.GetActivityId() == activityID && !at.After(by) {
			return &ScheduledActivity{Time: at, Outcome: outcomes[event.GetEventId()]}, nil
		}
	}
	return nil, nil
}
