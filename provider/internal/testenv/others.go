package testenv

import (
	"context"
	"errors"
	"slices"

	sdktemporal "go.temporal.io/sdk/temporal"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/subagent"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// These are a run's uses of other streams than its own: as a reader, and as a sub-agent.

func (h *host) Find(ctx context.Context, req runstate.FindRequest) (runstate.Found, error) {
	home, err := h.stream()
	if err != nil {
		return runstate.Found{}, err
	}
	var other streambed.Info
	if req.Name.Owner == streambed.OwnerNone {
		other, err = lifecycle.FindStandalone(ctx, h.env, req.Name)
	} else {
		other, err = h.env.Create(ctx, h.env.rename(req.Name), streambed.CreateOptions{})
	}
	if err != nil {
		return runstate.Found{}, err
	}
	carried, err := h.env.ListCarried(ctx, protocol.CarriedRequest{Stream: home.ID, Other: other.ID})
	return runstate.Found{ID: other.ID, Name: other.Name, Carried: carried}, err
}

func (h *host) Admit(ctx context.Context) (temporal.Refusal, error) {
	shared, err := h.env.Lookup(ctx, h.run.Shared())
	if shared.Closed != "" {
		return temporal.Closed, nil
	}
	return "", err
}

func (h *host) commitShared(ctx context.Context, task streambed.Task, result *runstate.Result) error {
	shared, err := h.env.Lookup(ctx, h.run.Shared())
	if err != nil {
		return err
	}
	task.Workflow = h.workflowID
	if err := h.env.Stage(ctx, shared.ID, task, protocol.Effects{Entries: result.Shared}); err != nil {
		return err
	}
	_, err = h.env.Promote(ctx, shared.ID, task)
	return err
}

// endSubAgent marks what a sub-agent has published, if it ends without success and is not about to be retried.
func (h *host) endSubAgent(outcome streambed.Outcome, cause error) error {
	if outcome == "" || outcome == streambed.Completed || (outcome == streambed.Failed && h.isRetried(cause)) {
		return nil
	}
	return h.resolveSubAgent(protocol.Verdict{Outcome: outcome})
}

func (h *host) isRetried(cause error) bool {
	policy := h.info.RetryPolicy
	if policy == nil || (policy.MaximumAttempts > 0 && h.info.Attempt >= policy.MaximumAttempts) {
		return false
	}
	failure, ok := errors.AsType[*sdktemporal.ApplicationError](cause)
	return !ok || (!failure.NonRetryable() && !slices.Contains(policy.NonRetryableErrorTypes, failure.Type()))
}

// resolveSubAgent applies a verdict to what the run has published as a sub-agent, if it is one.
func (h *host) resolveSubAgent(v protocol.Verdict) error {
	ctx := h.env.process.Context
	if h.run.Shared().ID == "" || ctx.Err() != nil {
		return nil
	}
	shared, err := h.env.Lookup(ctx, h.run.Shared())
	if err != nil {
		return err
	}
	v.Producer = subagent.Producer(h.runID, h.workflowID)
	return h.env.Resolve(ctx, shared.ID, []protocol.Verdict{v})
}
