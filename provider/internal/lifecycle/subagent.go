package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// To the stream that it shares, each run of a sub-agent is a producer like an activity. It is
// listed as work in the same way, so whatever finds an activity's verdict finds the run's too.

// RefusalOf returns the refusal that an error of a shared stream stands for, if any.
func RefusalOf(err error) temporal.Refusal {
	switch {
	case errors.As(err, new(*streambed.AbortedError)):
		return temporal.Undone
	case errors.Is(err, streambed.ErrStreamClosed), errors.Is(err, streambed.ErrNotFound):
		return temporal.Closed
	}
	return ""
}

// publisherVerdicts returns those on a sub-agent's open runs. The newest to have published stands for the chain, and waits for its outcome.
func (r *Reconciler) publisherVerdicts(ctx context.Context, s temporal.Server, runs []protocol.Work, owner *Status) (verdicts []protocol.Verdict, _ error) {
	if len(runs) == 0 || owner == nil {
		return nil, nil
	}
	// A reset run began when the run that it replaces did.
	newest := slices.MaxFunc(runs, func(a, b protocol.Work) int { return cmp.Compare(a.Scheduled, b.Scheduled) })
	for _, run := range runs {
		if run.Scheduled == newest.Scheduled && run.Run == owner.Run {
			newest = run
		}
	}
	for _, run := range runs {
		if run.Run != newest.Run {
			verdicts = append(verdicts, protocol.Verdict{Producer: run.Producer, Target: run.Target})
		}
	}
	last := protocol.Verdict{Producer: newest.Producer, Target: newest.Target}
	switch owner.Outcome {
	case "":
		return verdicts, nil
	case streambed.Completed:
		return append(verdicts, last), nil
	}
	if newest.Run != owner.Run {
		// It may be a reset that has come since the status was asked for.
		if _, outcome, err := s.EndOf(ctx, temporal.Run{Workflow: newest.Workflow, ID: newest.Run}); outcome == "" && !temporal.IsNotFound(err) {
			return nil, err
		}
	}
	last.Outcome = owner.Outcome
	return append(verdicts, last), r.settleShared(ctx, s, newest.Target)
}

// settleShared puts a sub-agent's last records ahead of the notice that is about to follow them.
func (r *Reconciler) settleShared(ctx context.Context, s temporal.Server, id streambed.StreamID) error {
	return flow.Ignore(r.options.Settle(ctx, s, id), streambed.ErrNotFound)
}

// undoPublishers returns the verdicts that supersede what a sub-agent's runs published, after the last task that a reset keeps, if any.
func (r *Reconciler) undoPublishers(ctx context.Context, s temporal.Server, runs []protocol.Work, kept streambed.Task) (verdicts []protocol.Verdict, _ error) {
	if len(runs) == 0 {
		return nil, nil
	}
	if err := r.settleShared(ctx, s, runs[0].Target); err != nil {
		return nil, err
	}
	// A History does not say which run it was copied from, so each is asked for the receipt.
	var keep int64
	for i := 0; kept.ID != "" && i < len(runs); i++ {
		kept.Run = runs[i].Run
		receipt, err := r.Store.Promote(ctx, runs[i].Target, kept)
		if err != nil && !errors.Is(err, protocol.ErrNoStage) && !errors.Is(err, streambed.ErrNotFound) {
			return nil, err
		}
		keep = max(keep, receipt.To)
	}
	for _, run := range runs {
		verdicts = append(verdicts, protocol.Verdict{Producer: run.Producer, Target: run.Target, Keep: keep, Void: keep == 0})
	}
	return verdicts, nil
}

// tellSharedOfLoss gives the notice of a sub-agent's lost records to the stream that had them. The time is as in [protocol.Review].
func (r *Reconciler) tellSharedOfLoss(ctx context.Context, s temporal.Server, run temporal.Run, lost int64) error {
	chain, err := s.Chain(ctx, run)
	if err != nil || chain.Shared.ID == "" {
		return err
	}
	shared, err := r.Store.Lookup(ctx, chain.Shared)
	if err == nil {
		err = r.Store.Review(ctx, shared.ID, protocol.Review{Generation: noGeneration, Lost: lost})
	}
	return flow.Ignore(err, streambed.ErrNotFound)
}
