package temporal

import (
	"context"

	"go.temporal.io/api/workflowservice/v1"
)

// A Poller holds one of the budget's slots, which lets it make long polls for an owner, one at a time.
type Poller struct {
	server Server
	// Release gives the slot back.
	Release func()
}

// Poller waits for a slot.
func (s Server) Poller(ctx context.Context) (Poller, error) {
	release, err := acquire(ctx, s.clients.Budget.ownerPolls)
	return Poller{s, release}, err
}

// AwaitFirstTask returns once a run has named its store, completed a task, or closed.
func (p Poller) AwaitFirstTask(ctx context.Context, run Run) (Chain, error) {
	return p.server.chain(ctx, run, true)
}

// AwaitEnd returns once a run has closed.
func (p Poller) AwaitEnd(ctx context.Context, run Run) error {
	_, _, err := p.server.endOf(ctx, run, true)
	return err
}

// AwaitActivity returns once [Server.ActivityOutcome] has one.
func (p Poller) AwaitActivity(ctx context.Context, run Run, activityID string) error {
	_, err := findActivityOutcome(activityID, p.server.history(ctx, run, allEvents, true))
	return err
}

// AwaitStandalone returns once a standalone activity has closed.
func (p Poller) AwaitStandalone(ctx context.Context, id, runID string) error {
	s := p.server
	for {
		resp, err := call(ctx, s, pollTimeout, s.service.PollActivityExecution,
			&workflowservice.PollActivityExecutionRequest{Namespace: s.Namespace, ActivityId: id, RunId: runID})
		if err != nil || resp.GetOutcome() != nil {
			return err
		}
	}
}
