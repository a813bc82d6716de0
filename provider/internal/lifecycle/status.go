package lifecycle

import (
	"cmp"
	"context"
	"fmt"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A Status is what Temporal said of an owner.
type Status struct {
	// Name is that of its stream, and Store the store that Temporal has for it, if any.
	Name  streambed.Name
	Store streambed.StoreID
	// Outcome is empty while it is open.
	Outcome streambed.Outcome
	// Run is its newest workflow run, if it has one.
	Run string

	// unused is as in [temporal.Chain].
	unused bool
	// started is as in [temporal.StandaloneActivity].
	started int64
	// reused says that another chain has its id, so a stream that is closed knows the outcome better.
	reused bool
	// gone says that the owner itself was not found.
	gone bool
}

// statusOf finds the owner that a name means, or returns the server's NotFound. With
// no Run that is the newest. The hint, if any, is a later run of the same chain.
func statusOf(ctx context.Context, s temporal.Server, name streambed.Name, hint string) (Status, error) {
	switch name.Owner {
	case streambed.OwnerActivity:
		found, err := s.DescribeStandalone(ctx, name.ID, name.Run)
		name.Run = found.Run
		return Status{Name: name, Store: found.Store, Outcome: found.Outcome, started: found.Started}, err
	case streambed.OwnerWorkflowActivity:
		return activityStatus(ctx, s, name)
	default:
		return chainStatus(ctx, s, name, hint)
	}
}

func activityStatus(ctx context.Context, s temporal.Server, name streambed.Name) (_ Status, err error) {
	run := temporal.Run{Workflow: name.ID, ID: name.Run}
	if run.ID == "" {
		if run, _, err = s.Newest(ctx, name.ID); err != nil {
			return Status{}, err
		}
	}
	chain, err := s.Chain(ctx, run)
	if err != nil {
		return Status{}, err
	}
	name.Run = run.ID
	outcome, err := s.ActivityOutcome(ctx, run, name.Activity)
	return Status{Name: name, Store: chain.Store, unused: chain.Unused, Outcome: outcome, Run: run.ID}, err
}

// chainStatus takes a name with the id of any run in the chain.
func chainStatus(ctx context.Context, s temporal.Server, name streambed.Name, hint string) (Status, error) {
	newest, newestErr := newestChain(ctx, s, name)
	if newestErr != nil && !temporal.IsNotFound(newestErr) {
		return Status{}, newestErr
	}
	if name.Run == "" || name.Run == newest.Name.Run {
		return newest, newestErr
	}
	run := temporal.Run{Workflow: name.ID, ID: cmp.Or(hint, name.Run)}
	chain, err := s.Chain(ctx, run)
	if err == nil && chain.First == newest.Name.Run {
		return newest, nil
	}
	older := Status{Name: name, Store: chain.Store, unused: chain.Unused, reused: true}
	if err == nil {
		older.Name.Run = chain.First
		older.Outcome, err = lastOutcome(ctx, s, run)
	}
	if !temporal.IsNotFound(err) {
		return older, err
	}
	// With another chain under its id, it is over, if it ever was in this cluster.
	older.Outcome, older.gone = streambed.Ended, true
	return older, newestErr
}

func newestChain(ctx context.Context, s temporal.Server, name streambed.Name) (Status, error) {
	run, outcome, err := s.Newest(ctx, name.ID)
	if err != nil {
		return Status{}, err
	}
	chain, err := s.Chain(ctx, run)
	name.Run = chain.First
	return Status{Name: name, Store: chain.Store, unused: chain.Unused, Outcome: outcome, Run: run.ID}, err
}

// lastOutcome follows a chain whose workflow id has been reused from one of its runs to the last.
func lastOutcome(ctx context.Context, s temporal.Server, run temporal.Run) (streambed.Outcome, error) {
	for {
		next, outcome, err := s.EndOf(ctx, run)
		if err == nil && outcome == "" {
			err = fmt.Errorf("streambed: run %s of workflow %q is open, but is not the newest", run.ID, run.Workflow)
		}
		if err != nil || next == "" {
			return outcome, err
		}
		run.ID = next
	}
}
