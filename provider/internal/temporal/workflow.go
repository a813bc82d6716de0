package temporal

import (
	"context"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

var workflowOutcomes = map[enumspb.WorkflowExecutionStatus]streambed.Outcome{
	enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED:  streambed.Completed,
	enumspb.WORKFLOW_EXECUTION_STATUS_FAILED:     streambed.Failed,
	enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED:   streambed.Canceled,
	enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED: streambed.Terminated,
	enumspb.WORKFLOW_EXECUTION_STATUS_TIMED_OUT:  streambed.TimedOut,
}

func (s Server) describe(ctx context.Context, run Run) (*workflowpb.WorkflowExecutionInfo, error) {
	resp, err := call(ctx, s, callTimeout, s.service.DescribeWorkflowExecution,
		&workflowservice.DescribeWorkflowExecutionRequest{Namespace: s.Namespace, Execution: run.execution()})
	return resp.GetWorkflowExecutionInfo(), err
}

// IsGone reports whether the server has no History of a run.
func (s Server) IsGone(ctx context.Context, run Run) (bool, error) {
	_, err := s.describe(ctx, run)
	if IsNotFound(err) {
		return true, nil
	}
	return false, err
}

// Newest returns the newest run of a workflow id, and its chain's outcome, which is empty while the chain goes on.
func (s Server) Newest(ctx context.Context, workflowID string) (Run, streambed.Outcome, error) {
	var closed Run
	for {
		info, err := s.describe(ctx, Run{Workflow: workflowID})
		if err != nil {
			return Run{}, "", err
		}
		run, outcome := Run{workflowID, info.GetExecution().GetRunId()}, workflowOutcomes[info.GetStatus()]
		// The server finds the newest run and then reads it, so a run can be read
		// just after a retry or a reset has followed it. Twice the same is the end.
		if outcome == "" || run == closed {
			return run, outcome, nil
		}
		closed = run
	}
}

// EndOf returns how a run closed, and the run that follows it, if any. An open run has no outcome.
func (s Server) EndOf(ctx context.Context, run Run) (next string, outcome streambed.Outcome, err error) {
	return s.endOf(ctx, run, false)
}

func (s Server) endOf(ctx context.Context, run Run, wait bool) (next string, outcome streambed.Outcome, err error) {
	for event, err := range s.history(ctx, run, closeEvent, wait) {
		if err != nil {
			return "", "", err
		}
		if next, outcome := RunEnd(event); outcome != "" {
			return next, outcome, nil
		}
	}
	return "", "", nil
}

// An Origin is how a run came to be.
type Origin struct {
	// Previous is the run that it continues, retries or was reset from. The first run has none.
	Previous string
	// Replaces is set if it is a retry or a reset.
	Replaces *protocol.Replacement
	// Began is the time of its first event. A reset run has that of the run that it was reset from.
	Began time.Time
}

// OriginOf reads a run's origin from its History.
func (s Server) OriginOf(ctx context.Context, run Run) (Origin, error) {
	event, err := s.firstEvent(ctx, run)
	if event == nil {
		return Origin{}, err
	}
	started := event.GetWorkflowExecutionStartedEventAttributes()
	origin := Origin{Previous: started.GetContinuedExecutionRunId(), Began: event.GetEventTime().AsTime()}
	if started.GetOriginalExecutionRunId() != run.ID {
		reset, err := s.resetOrigin(ctx, run)
		reset.Began = origin.Began
		return reset, err
	} else if started.GetAttempt() > 1 {
		origin.Replaces = &protocol.Replacement{Run: origin.Previous}
	}
	return origin, nil
}

func (s Server) resetOrigin(ctx context.Context, run Run) (Origin, error) {
	replaces, err := findReset(run.ID, s.HistoryBackward(ctx, run))
	if replaces == nil || err != nil {
		return Origin{}, err
	}
	next, _, err := s.EndOf(ctx, Run{run.Workflow, replaces.Run})
	if err != nil && !IsNotFound(err) {
		return Origin{}, err
	}
	replaces.Continued = next != ""
	return Origin{Previous: replaces.Run, Replaces: replaces}, nil
}

// findReset finds the event that made a run by a reset, and the last staged task before it.
func findReset(runID string, backward Events) (replaces *protocol.Replacement, _ error) {
	for event, err := range backward {
		if err != nil {
			return nil, err
		}
		if replaces == nil {
			if failed := event.GetWorkflowTaskFailedEventAttributes(); failed.GetNewRunId() == runID {
				replaces = &protocol.Replacement{Run: failed.GetBaseRunId(), Reset: true}
			}
			continue
		}
		completed := event.GetWorkflowTaskCompletedEventAttributes()
		if task := StampOf(completed.GetIdentity()).Task; task != "" {
			replaces.Kept = streambed.Task{ID: task, Started: completed.GetStartedEventId()}
			break
		}
	}
	return replaces, nil
}
