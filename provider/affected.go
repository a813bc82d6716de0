package provider

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/loss"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// AffectedOptions say which workflows [Affected] looks at.
type AffectedOptions struct {
	// Namespace is the client's. It is "default" if empty.
	Namespace string
	// Since is a time before the backup was taken, or before the failover. What happened before it is left out.
	// If it is zero, every History in the namespace is read.
	Since time.Time
}

// An AffectedWorkflow is one that read or wrote records which the store has lost.
type AffectedWorkflow struct {
	ID string `json:"workflowId"`
	// RunID and EventID are the run and the event to reset it to. It then does again all that is lost.
	RunID   string `json:"runId"`
	EventID int64  `json:"eventId"`
	// Running says that it has not closed.
	Running bool `json:"running"`
	// CanReplay is false if it has read lost records, so that its tasks fail until it is reset.
	// Otherwise it carries on, and its stream has a notice of the gap.
	CanReplay bool `json:"canReplay"`
}

// Affected compares a namespace's Histories with a store that was restored or has failed over, or in which another
// has been declared lost. It yields the workflows that have lost records, and ends after an error.
// The client needs no plugin.
//
// A running workflow that lost no record is not yielded. If the store has forgotten what it waits for, it is woken to say so again.
func Affected(ctx context.Context, store streambed.Store, c client.Client, options AffectedOptions) iter.Seq2[AffectedWorkflow, error] {
	return func(yield func(AffectedWorkflow, error) bool) {
		if err := findAffected(ctx, store, c, options, yield); err != nil {
			yield(AffectedWorkflow{}, fmt.Errorf("streambed: comparing Histories with the store: %w", err))
		}
	}
}

func findAffected(ctx context.Context, store streambed.Store, c client.Client, options AffectedOptions, yield func(AffectedWorkflow, error) bool) error {
	whole, err := wholeStore(store)
	if err != nil {
		return err
	}
	p := process.New(whole, temporal.NewBudget(temporal.DefaultCallsPerSecond))
	defer p.Close()
	if _, err := p.StoreID(ctx); err != nil {
		return err
	}
	s := p.Clients.ServerOver(c.WorkflowService(), cmp.Or(options.Namespace, client.DefaultNamespace))
	for id, err := range s.ListActive(ctx, options.Since) {
		if err != nil {
			return err
		}
		affected, err := compareWorkflow(ctx, p, s, id, options.Since)
		if temporal.IgnoreNotFound(err) != nil {
			return fmt.Errorf("workflow %q: %w", id, err)
		}
		if affected.EventID != 0 && !yield(affected, nil) {
			break
		}
	}
	return nil
}

func compareWorkflow(ctx context.Context, p *process.Process, s temporal.Server, id string, since time.Time) (AffectedWorkflow, error) {
	run, outcome, err := s.Newest(ctx, id)
	if err != nil {
		return AffectedWorkflow{}, err
	}
	lost, err := loss.Find(ctx, p.Store, s, run, loss.Bounds{Since: since})
	if err != nil {
		return AffectedWorkflow{}, err
	}
	if lost.Tasks && !lost.Read && outcome == "" {
		// If this fails, the review of its stream asks again.
		_, _ = s.AskForReplay(ctx, run)
	}
	return AffectedWorkflow{ID: id, RunID: lost.ResetRun, EventID: lost.ResetEvent, Running: outcome == "", CanReplay: !lost.Read}, nil
}
