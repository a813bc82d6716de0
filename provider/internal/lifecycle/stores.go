package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/fault"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A chain whose History names another store is refused. There are two ways on. If it has not used its stream, it moves
// to this store once no worker of the other takes its work. If it has, an operator must declare the other store lost.

const (
	// Work is left to the workers of its own store until this process has refused it so often, and for so long.
	refusalsBeforeMove = 3
	waitBeforeMove     = 5 * time.Second
	maxRefused         = 16 << 10
)

// A Claimant is some of a run's own work that wants its stream: an activity or, with no Activity, its task.
type Claimant struct{ Run, Activity string }

type refusals struct {
	count int
	since time.Time
}

// A Binding is how a chain stands to this process's store.
type Binding int

// The bindings.
const (
	// Here is a chain that names this store, or none.
	Here Binding = iota
	// Moving is a chain that has not used its stream, and that the claimant may bind to this store.
	Moving
	// AfterLoss is a chain whose stream was in a store that is declared lost.
	AfterLoss
)

// Admit returns how a chain can use this store, or [fault.ErrWrongStore]. The claimant is zero for a user from outside the chain.
func (r *Reconciler) Admit(ctx context.Context, chain temporal.Chain, owner string, claimant Claimant) (Binding, error) {
	err := r.CheckStore(ctx, chain.Store, owner)
	switch {
	case err == nil && r.IsKnownLost(chain.Store) && !chain.Unused:
		return AfterLoss, nil
	case !errors.Is(err, fault.ErrWrongStore) || !chain.Unused || claimant == Claimant{}:
		return Here, err
	case r.Clients.IsUsed(chain.First):
		// Other work in this process has begun the move.
		return Moving, nil
	}
	refused, before := r.refused.Get(claimant)
	if !before {
		refused.since = time.Now()
	}
	if refused.count >= refusalsBeforeMove && time.Since(refused.since) >= waitBeforeMove {
		return Moving, nil
	}
	refused.count++
	r.refused.Add(claimant, refused)
	return Here, fmt.Errorf("%w. This workflow has not used its stream, so it also moves here by itself if no worker of that store takes this work within %v", err, waitBeforeMove)
}

// refreshStore gives a status the store that its owner has now, unless it is this one and cannot move.
func (r *Reconciler) refreshStore(ctx context.Context, s temporal.Server, owner *Status) error {
	if owner.Store == "" || owner.Run == "" || owner.gone {
		return nil
	}
	own, err := r.StoreID(ctx)
	if err != nil || (owner.Store == own && !owner.unused) {
		return err
	}
	chain, err := s.ChainNow(ctx, temporal.Run{Workflow: owner.Name.ID, ID: owner.Run})
	if err == nil {
		owner.Store, owner.unused = chain.Store, chain.Unused
	}
	return err
}

// checkOwnerStore is for a stream that is in this store already. A watch asks often, so a chain that may move is looked at only as it closes.
func (r *Reconciler) checkOwnerStore(ctx context.Context, s temporal.Server, owner *Status) error {
	if owner.Store != r.Store.ID() || owner.Outcome != "" {
		if err := r.refreshStore(ctx, s, owner); err != nil {
			return err
		}
	}
	// The work that moves a chain here makes the stream before History shows the move.
	if owner.unused && r.Clients.IsUsed(owner.Name.Run) {
		return nil
	}
	return r.CheckStore(ctx, owner.Store, owner.Name.ID)
}

// admitAndCreate returns the stream of an owner that may use this store.
func (r *Reconciler) admitAndCreate(ctx context.Context, s temporal.Server, owner *Status, req OpenRequest) (stream streambed.Info, _ error) {
	if err := r.refreshStore(ctx, s, owner); err != nil {
		return stream, err
	}
	run := temporal.Run{Workflow: owner.Name.ID, ID: owner.Run}
	var claimant Claimant
	if req.Running && req.Use == ToWrite {
		claimant = Claimant{run.ID, req.Activity}
	}
	binding, err := r.Admit(ctx, temporal.Chain{First: owner.Name.Run, Store: owner.Store, Unused: owner.unused}, run.Workflow, claimant)
	// The task that a local activity runs in will move its chain.
	if binding == Moving && !req.Local {
		var moved temporal.Chain
		if moved, err = s.Move(ctx, run, r.Store.ID()); err == nil {
			binding, err = r.Admit(ctx, moved, run.Workflow, Claimant{})
		}
	}
	if err == nil && binding == AfterLoss && owner.Outcome == "" {
		err = r.callReaders(ctx, s, owner)
	}
	if err != nil {
		return stream, err
	}
	stream, err = r.createBound(ctx, s, owner.Name, binding, owner.Store == "" || owner.unused)
	if err == nil && req.Use == ToWrite && owner.Name.Owner == streambed.OwnerWorkflow {
		r.Clients.NoteUsed(owner.Name.Run)
	}
	return stream, err
}

// callReaders has a run state its readers as its stream is about to be made, since only the store that is lost knew what it waits for.
func (r *Reconciler) callReaders(ctx context.Context, s temporal.Server, owner *Status) error {
	if owner.Name.Owner != streambed.OwnerWorkflow {
		return nil
	}
	if _, err := r.Store.Lookup(ctx, owner.Name); !errors.Is(err, streambed.ErrNotFound) {
		return err
	}
	own := r.Store.ID()
	return s.AskToRestate(ctx, temporal.Run{Workflow: owner.Name.ID, ID: owner.Run}, own, string(own))
}

// createBound is [Reconciler.create] for an owner that [Reconciler.Admit] has passed. First is as in [Entrant].
func (r *Reconciler) createBound(ctx context.Context, s temporal.Server, name streambed.Name, binding Binding, first bool) (streambed.Info, error) {
	return r.Store.Create(ctx, name, streambed.CreateOptions{Cluster: s.DescribeNamespace(ctx).ID, AfterLoss: binding == AfterLoss, First: first})
}
