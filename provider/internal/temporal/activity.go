package temporal

import (
	"context"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/streambed/streambed"
)

var activityOutcomes = map[enumspb.ActivityExecutionStatus]streambed.Outcome{
	enumspb.ACTIVITY_EXECUTION_STATUS_COMPLETED:  streambed.Completed,
	enumspb.ACTIVITY_EXECUTION_STATUS_FAILED:     streambed.Failed,
	enumspb.ACTIVITY_EXECUTION_STATUS_CANCELED:   streambed.Canceled,
	enumspb.ACTIVITY_EXECUTION_STATUS_TERMINATED: streambed.Terminated,
	enumspb.ACTIVITY_EXECUTION_STATUS_TIMED_OUT:  streambed.TimedOut,
}

// A StandaloneActivity is what the server says of one.
type StandaloneActivity struct {
	Run string
	// Store is the one that its result names, if it used a stream.
	Store   streambed.StoreID
	Outcome streambed.Outcome
	// Started is when its last attempt did, in Unix microseconds, or 0.
	Started int64
}

// DescribeStandalone describes a standalone activity. With no run id it is the newest.
func (s Server) DescribeStandalone(ctx context.Context, id, runID string) (StandaloneActivity, error) {
	resp, err := call(ctx, s, callTimeout, s.service.DescribeActivityExecution,
		&workflowservice.DescribeActivityExecutionRequest{Namespace: s.Namespace, ActivityId: id, RunId: runID})
	info := resp.GetInfo()
	found := StandaloneActivity{Run: resp.GetRunId(), Store: StampOf(info.GetLastWorkerIdentity()).Store, Outcome: activityOutcomes[info.GetStatus()]}
	if started := info.GetLastStartedTime(); started != nil {
		found.Started = started.AsTime().UnixMicro()
	}
	return found, err
}

// ActivityOutcome returns that of the first activity with an id in a run, or none while it is open or still to come.
func (s Server) ActivityOutcome(ctx context.Context, run Run, activityID string) (streambed.Outcome, error) {
	return findActivityOutcome(activityID, s.history(ctx, run, allEvents, false))
}

func findActivityOutcome(activityID string, forward Events) (streambed.Outcome, error) {
	var scheduled int64
	for event, err := range forward {
		if err != nil {
			return "", err
		}
		if scheduled == 0 && event.GetActivityTaskScheduledEventAttributes().GetActivityId() == activityID {
			scheduled = event.GetEventId()
		} else if of, outcome := ActivityEnd(event); outcome != "" && of == scheduled {
			return outcome, nil
		} else if _, outcome := RunEnd(event); outcome != "" {
			return streambed.Ended, nil
		}
	}
	return "", nil
}
