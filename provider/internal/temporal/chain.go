package temporal

import (
	"context"
	"fmt"
	"time"

	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// maxAncestors bounds the search for a store through runs that name none, such
// as all those from before the plugin was added.
const maxAncestors = 3

// A Chain is what a run's History says about the stream that the run belongs to.
type Chain struct {
	// First is the chain's first run, and Previous the run that this one continues or was reset from.
	First, Previous string
	// Store is the one that the chain is bound to. It is empty until there is one.
	Store streambed.StoreID
	// Unused says that nothing is known to have used the chain's stream there.
	Unused bool
	// Final says that the run has closed with this binding.
	Final bool
	// Worked says that some task of the run has completed.
	Worked bool
	// Shared names the stream that the chain shares, if it is a sub-agent, and Parent is the run that started it.
	Shared streambed.Name
	Parent Run
}

// Learn takes the run's next event, and reports whether the store is now known.
func (c *Chain) Learn(event *historypb.HistoryEvent) bool {
	if started := event.GetWorkflowExecutionStartedEventAttributes(); started != nil {
		c.First, c.Previous = started.GetFirstExecutionRunId(), started.GetContinuedExecutionRunId()
		c.Shared, _ = SharedIn(started.GetHeader().GetFields())
		c.Parent = Run{started.GetParentWorkflowExecution().GetWorkflowId(), started.GetParentWorkflowExecution().GetRunId()}
	} else if base := event.GetWorkflowTaskFailedEventAttributes().GetBaseRunId(); base != "" {
		c.Previous = base
	} else if event.GetWorkflowTaskCompletedEventAttributes() != nil {
		c.Worked = true
	}
	c.learnBinding(event)
	return c.Store != ""
}

// Remember spares later calls for a run whose store is known.
func (s Server) Remember(runID string, c Chain) {
	if c.Store != "" && c.First != "" {
		s.clients.chains.Add(runID, c)
	}
}

// Chain returns a run's chain.
func (s Server) Chain(ctx context.Context, run Run) (Chain, error) { return s.chain(ctx, run, false) }

// chain, with wait, waits for the run's first task.
func (s Server) chain(ctx context.Context, run Run, wait bool) (Chain, error) {
	c, err := s.readChain(ctx, run, wait)
	if err != nil {
		return c, err
	}
	return s.Inherit(ctx, run, c)
}

func (s Server) readChain(ctx context.Context, run Run, wait bool) (c Chain, err error) {
	if c, ok := s.clients.chains.Get(run.ID); ok {
		return c, nil
	}
	for event, err := range s.history(ctx, run, allEvents, wait) {
		if err != nil {
			return c, fmt.Errorf("streambed: reading the History of workflow %q: %w", run.Workflow, err)
		}
		if c.Learn(event) || (wait && c.Worked) {
			break
		}
	}
	return c, nil
}

// skimChain reads only the first and the last page of a run that has closed. The run may be
// long and have no stamp, and a task that uses no stream may be waiting for the answer.
func (s Server) skimChain(ctx context.Context, run Run) (c Chain, _ error) {
	if c, ok := s.clients.chains.Get(run.ID); ok && (c.Final || !c.Unused) {
		return c, nil
	}
	if found, err := c.learnLast(s.HistoryBackward(ctx, run), historyPage); found || err != nil {
		return c, err
	}
	read := 0
	for event, err := range s.history(ctx, run, allEvents, false) {
		read++
		if err != nil || c.Learn(event) || read == historyPage {
			// There is no telling what the middle of the run did.
			c.Unused = false
			return c, err
		}
	}
	return c, nil
}

// Inherit gives a run with no stamp of its own the store of the runs before it.
func (s Server) Inherit(ctx context.Context, run Run, c Chain) (Chain, error) {
	previous := c.Previous
	for i := 0; i < maxAncestors && c.Store == "" && previous != ""; i++ {
		before, err := s.skimChain(ctx, Run{run.Workflow, previous})
		if err != nil && !IsNotFound(err) {
			return c, err
		}
		c.Store, c.Unused, previous = before.Store, before.Unused, before.Previous
	}
	s.Remember(run.ID, c)
	return c, nil
}

// Bind returns the chain of a run that is about to be written to from outside its tasks.
// A run whose tasks have left no stamp, because they came before the plugin or run in
// another SDK, is given a store by signal: the first one wins.
func (s Server) Bind(ctx context.Context, run Run, store streambed.StoreID) (Chain, error) {
	delays := flow.BackOff(25*time.Millisecond, time.Second)
	for {
		c, err := s.Chain(ctx, run)
		if err != nil || c.Store != "" || !c.Worked {
			return c, err
		}
		if err := s.signal(ctx, run, store, BindSignal, "streambed-home-"+run.ID, nil); IsNotFound(err) {
			return c, nil
		} else if err != nil {
			return c, err
		}
		// The signal stays out of History while a task is running.
		if err := flow.Pause(ctx, delays.NextBackOff(), nil); err != nil {
			return c, err
		}
	}
}
