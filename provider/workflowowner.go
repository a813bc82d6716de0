package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed"
)

// A workflowOwner asks about a chain of runs.
type workflowOwner struct{ server }

// look takes the id of any run in the chain.
func (s workflowOwner) look(ctx context.Context, name streambed.Name, hint string) (sighting, error) {
	current, status, err := s.current(ctx, name.ID)
	if err != nil && (!isNotFound(err) || name.Run == "") {
		return sighting{}, err
	}
	if name.Run != "" && name.Run != current.First {
		from := cmp.Or(hint, name.Run)
		named, namedErr := s.locate(ctx, &execution{WorkflowId: name.ID, RunId: from}, false)
		if namedErr != nil || named.First != current.First {
			past := sighting{name: name, home: named.Home, past: true}
			if namedErr == nil {
				past.name.Run = named.First
				past.outcome, namedErr = s.lastOutcome(ctx, name, from)
			}
			if !isNotFound(namedErr) {
				return past, namedErr
			}
			// With another chain under its id, it is over, if it ever was in this cluster.
			past.outcome, past.unseen = streambed.Ended, true
			return past, err
		}
	}
	name.Run = current.First
	return sighting{name: name, home: current.Home, outcome: status.outcome, run: status.run}, nil
}

func (s workflowOwner) await(ctx context.Context, live sighting) error {
	run := &execution{WorkflowId: live.name.ID, RunId: live.run}
	found, err := s.locate(ctx, run, true)
	if err = errors.Join(err, s.p.checkHome(found.Home, live.name.ID)); err == nil {
		err = s.awaitEnd(ctx, run)
	}
	return err
}

// A runStatus is where the newest run of a workflow id stands.
type runStatus struct {
	run string
	// outcome is empty while its chain goes on.
	outcome streambed.Outcome
}

var outcomes = map[enumspb.WorkflowExecutionStatus]streambed.Outcome{
	enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED:  streambed.Completed,
	enumspb.WORKFLOW_EXECUTION_STATUS_FAILED:     streambed.Failed,
	enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED:   streambed.Canceled,
	enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED: streambed.Terminated,
	enumspb.WORKFLOW_EXECUTION_STATUS_TIMED_OUT:  streambed.TimedOut,
}

// current returns the chain that has a workflow id now.
func (s server) current(ctx context.Context, workflowID string) (chain, runStatus, error) {
	var closed runStatus
	for {
		info, err := s.describe(ctx, &execution{WorkflowId: workflowID})
		if err != nil {
			return chain{}, runStatus{}, err
		}
		status := runStatus{run: info.GetExecution().GetRunId(), outcome: outcomes[info.GetStatus()]}
		// The server finds the newest run and then reads it, so a run can be read
		// just after a retry or a reset has followed it. Twice the same is the end.
		if status.outcome == "" || status == closed {
			found, err := s.locate(ctx, info.GetExecution(), false)
			return found, status, err
		}
		closed = status
	}
}

// lastOutcome follows a chain whose workflow id has been reused from one of its runs to the last.
func (s server) lastOutcome(ctx context.Context, name streambed.Name, from string) (streambed.Outcome, error) {
	run := &execution{WorkflowId: name.ID, RunId: from}
	for {
		next, outcome, err := s.endOf(ctx, run, false)
		if err == nil && outcome == "" {
			err = fmt.Errorf("streambed: run %s of %s is open, but is not the newest", run.GetRunId(), name)
		}
		if err != nil || next == "" {
			return outcome, err
		}
		run.RunId = next
	}
}

// endOf returns how a run closed, and the run that follows it, if any.
func (s server) endOf(ctx context.Context, run *execution, wait bool) (next string, outcome streambed.Outcome, err error) {
	for event, err := range s.history(ctx, run, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT, wait) {
		if next, outcome = runEnd(event); err != nil || outcome != "" {
			return next, outcome, err
		}
	}
	return "", "", nil
}

// runEnd returns no outcome for an event that does not close its run.
func runEnd(event *historypb.HistoryEvent) (next string, outcome streambed.Outcome) {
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
