package commit

import (
	"context"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/temporal"
)

const (
	// These bound what an instance keeps for a stream that it may never use. The reconciler derives any that are dropped.
	maxDecisions, maxRoutineDecisions = 1000, 64
	// maxChildren is the server's limit on a run's open children, which can all close before one task.
	maxChildren = 2000
)

// activities is what one instance has seen become of its activities and children, and has yet to tell its stream.
//
// Telling the store with the task itself is what fences an activity ahead of all that the task publishes.
type activities struct {
	ledger outcome.Ledger
	// learnt is the last event that the ledger has had.
	learnt           int64
	notable, routine []protocol.Verdict
	// news says that some verdict is notable, or some child has closed, since the last task, so the reconciler has work if the stream does.
	news bool
	// children have closed, and may have had activities that wrote to this stream. AnyChild says that some ever has.
	children []string
	anyChild bool
	// owed says that a notable verdict has gone to the run's own stream, and perhaps not yet to the others that its activity wrote to.
	owed bool
}

func (a *activities) learn(events *history, run string) {
	a.learnt = events.teach(&a.ledger, a.learnt)
	a.take(run)
}

// add takes the verdicts on a task's local activities.
func (a *activities) add(verdicts []protocol.Verdict) {
	a.notable, a.news = append(a.notable, verdicts...), a.news || len(verdicts) > 0
}

func (a *activities) take(run string) {
	decisions, children := a.ledger.Take(run)
	for _, d := range decisions {
		if d.Routine {
			a.routine = append(a.routine, d.Verdict)
		} else {
			a.notable, a.news = append(a.notable, d.Verdict), true
		}
	}
	a.notable, a.routine = newest(a.notable, maxDecisions), newest(a.routine, maxRoutineDecisions)
	a.children = newest(append(a.children, children...), maxChildren)
	if len(children) > 0 {
		a.anyChild, a.news = true, true
	}
}

func newest[T any](list []T, count int) []T { return list[max(len(list)-count, 0):] }

// drainVerdicts returns those that the instance has yet to give the store.
func (h *host) drainVerdicts() []protocol.Verdict {
	a := &h.activities
	verdicts := slices.Concat(a.notable, a.routine)
	a.owed = a.owed || len(a.notable) > 0
	a.notable, a.routine = nil, nil
	return h.labelled(verdicts)
}

// resolveElsewhere is for a task that is about to read or write another stream, where an activity's fence and notices must come first.
func (h *host) resolveElsewhere(ctx context.Context, s temporal.Server) error {
	if !h.activities.owed {
		return nil
	}
	h.activities.owed = false
	return h.committer.Owners.ResolveActivities(ctx, s, h.stream)
}

// resolveBeforeLook applies the verdicts that are already in History, so that a task which gets an activity's result reads its notices too.
func (h *host) resolveBeforeLook(ctx context.Context, s temporal.Server) error {
	a := &h.activities
	if events := h.committer.history(h.key); events != nil {
		a.learn(events, h.run().ID)
	}
	if len(a.notable) > 0 {
		if err := h.committer.Store.Resolve(ctx, h.stream, h.drainVerdicts()); err != nil {
			return err
		}
	}
	return h.resolveChildren(ctx, s, false)
}

// resolveChildren applies the verdicts on the activities of the children that have closed or, with all, of all its descendants.
func (h *host) resolveChildren(ctx context.Context, s temporal.Server, all bool) error {
	a := &h.activities
	closed := a.children
	if !all && len(closed) == 0 {
		return nil
	}
	a.children = nil
	c := h.committer
	hasClosed := func(workflowID string) bool { return slices.Contains(closed, workflowID) }
	err := c.Owners.ResolveOthers(ctx, s, h.stream, func(workflowID string) bool { return all || hasClosed(workflowID) })
	if err != nil || !h.isSubAgent() || len(closed) == 0 {
		return err
	}
	shared, err := c.Store.Lookup(ctx, h.shared.name)
	if err == nil {
		err = c.Owners.ResolveOthers(ctx, s, shared.ID, hasClosed)
	}
	return flow.Ignore(err, streambed.ErrNotFound)
}
