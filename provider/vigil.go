package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed"
)

// longestStartPoll paces the wait for a workflow to start, for which Temporal has no long poll.
const longestStartPoll = 5 * time.Second

// A vigil waits, for all of one stream's readers in this process, until its chain
// closes, and then closes the stream. A run's last task usually does that first,
// but a run that is terminated or times out has no last task.
type vigil struct {
	// keepers is guarded by the provider's mu.
	keepers int
	// ctx ends when the last keeper leaves, or with what they should all be told.
	ctx context.Context
	end context.CancelCauseFunc
}

// keepVigil returns a context that ends, with the cause, if the stream's owner
// turns out to be elsewhere or gone. The caller calls leave.
func (p *Provider) keepVigil(id streambed.StreamID) (_ context.Context, leave func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	v := p.vigils[id]
	if v == nil {
		v = new(vigil)
		v.ctx, v.end = context.WithCancelCause(p.ctx)
		p.vigils[id] = v
		p.spawnLocked(func() {
			err := p.persist(v.ctx, "watching for a workflow to close", id, func() error { return p.awaitClose(v.ctx, id) })
			if err != nil {
				v.end(err)
			}
		})
	}
	v.keepers++
	return v.ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if v.keepers--; v.keepers == 0 {
			v.end(nil)
			delete(p.vigils, id)
		}
	}
}

func (p *Provider) awaitClose(ctx context.Context, id streambed.StreamID) error {
	live, delays := "", newBackOff(longestStartPoll)
	for {
		info, err := p.store.Describe(ctx, id)
		if err != nil || info.Closed != "" {
			return err
		}
		s, err := p.serverFor(info.Name.Namespace)
		if err != nil {
			return err
		}
		if info.Name.Run == "" {
			if err = s.adopt(ctx, &info); isNotFound(err) {
				err = pause(ctx, delays.NextBackOff(), nil)
			}
			if err != nil {
				return err
			}
			continue
		}
		if live, err = s.closeIfOver(ctx, &info, live); err != nil || live == "" {
			return err
		}
		run := &execution{WorkflowId: info.Name.ID, RunId: live}
		found, err := s.locate(ctx, run, true)
		if err = errors.Join(err, p.checkHome(found.Home, info.Name.ID)); err != nil {
			return err
		}
		if _, _, err := s.endOf(ctx, run, true); err != nil {
			return err
		}
	}
}

// adopt gives a stream that awaits its workflow to that workflow, or returns the server's NotFound.
func (s server) adopt(ctx context.Context, early *streambed.Info) error {
	found, _, err := s.current(ctx, early.Name.ID)
	if err != nil {
		return err
	}
	info, err := s.p.store.Create(ctx, workflowStream(s.namespace, early.Name.ID, found.First))
	if err == nil && info.ID != early.ID {
		if now, err := s.p.store.Describe(ctx, early.ID); err != nil || now.Name.Run != "" {
			return err
		}
		return fmt.Errorf("%w: %s started with another stream than the one that awaited it", streambed.ErrNotFound, info.Name)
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

// closeIfOver closes a stream whose chain has closed, or else returns its live run. The chain is known to include seen, if given.
func (s server) closeIfOver(ctx context.Context, stream *streambed.Info, seen string) (live string, err error) {
	found, status, err := s.current(ctx, stream.Name.ID)
	switch {
	case isNotFound(err):
		return "", fmt.Errorf("%w: Temporal no longer has %s, so its stream cannot be seen to close", streambed.ErrNotFound, stream.Name)
	case err != nil:
		return "", err
	case found.First != stream.Name.Run:
		status.outcome, err = s.lastOutcome(ctx, stream.Name, seen)
	case status.outcome == "":
		return status.run, nil
	default:
		err = s.p.checkHome(found.Home, stream.Name.ID)
	}
	if err != nil {
		return "", err
	}
	return "", s.closeStream(ctx, stream.ID, status.outcome)
}

// closeStream closes a stream after the tasks that the server accepted.
func (s server) closeStream(ctx context.Context, id streambed.StreamID, outcome streambed.Outcome) error {
	for {
		err := s.p.store.CloseStream(ctx, id, outcome)
		if !errors.Is(err, streambed.ErrEarlierStage) {
			return err
		}
		if err := s.settle(ctx, id, ""); err != nil {
			return err
		}
	}
}

// lastOutcome follows a chain whose workflow id has been reused to its last run.
func (s server) lastOutcome(ctx context.Context, name streambed.Name, seen string) (streambed.Outcome, error) {
	run := &execution{WorkflowId: name.ID, RunId: name.Run}
	if seen != "" {
		run.RunId = seen
	}
	for {
		next, outcome, err := s.endOf(ctx, run, false)
		if isNotFound(err) {
			return streambed.Outcome("ended"), nil
		}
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
