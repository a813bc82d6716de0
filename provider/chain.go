package provider

import (
	"context"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// maxAncestors bounds the search for a home through runs that have none, such
// as all those from before the plugin was added.
const maxAncestors = 3

// A chain is what a run's History says about the stream that the run belongs to.
type chain struct {
	// First is the chain's first run, and Previous the run that this one continues or was reset from.
	First    string `json:"first,omitempty"`
	Previous string `json:"previous,omitempty"`
	// Home is the store named by the chain's first stamp; empty until there is one.
	Home streambed.StoreID `json:"home,omitempty"`
	// Worked says that some task of the run has completed.
	Worked bool `json:"worked,omitempty"`
}

// learn takes the next event, and reports whether the home is now known.
func (c *chain) learn(event *historypb.HistoryEvent) bool {
	if started := event.GetWorkflowExecutionStartedEventAttributes(); started != nil {
		c.First, c.Previous = started.GetFirstExecutionRunId(), started.GetContinuedExecutionRunId()
	} else if base := event.GetWorkflowTaskFailedEventAttributes().GetBaseRunId(); base != "" {
		c.Previous = base
	} else if completed := event.GetWorkflowTaskCompletedEventAttributes(); completed != nil {
		c.Home, c.Worked = stampOf(completed.GetIdentity()).home, true
	} else if signal := event.GetWorkflowExecutionSignaledEventAttributes(); signal.GetSignalName() == wakeSignal {
		c.Home = stampOf(signal.GetIdentity()).home
	}
	return c.Home != ""
}

// locate returns a run's chain. With wait, it waits for the run's first task.
func (s server) locate(ctx context.Context, run *execution, wait bool) (chain, error) {
	c, err := s.readChain(ctx, run, wait)
	if err != nil {
		return c, err
	}
	return s.inherit(ctx, run, c)
}

func (s server) readChain(ctx context.Context, run *execution, wait bool) (c chain, err error) {
	if c, ok := s.p.chains.Get(run.GetRunId()); ok {
		return c, nil
	}
	for event, err := range s.history(ctx, run, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT, wait) {
		if err != nil {
			return c, fmt.Errorf("streambed: reading the History of workflow %q: %w", run.GetWorkflowId(), err)
		}
		if c.learn(event) || (wait && c.Worked) {
			break
		}
	}
	return c, nil
}

// inherit gives a run with no stamp of its own the home of the runs before it.
func (s server) inherit(ctx context.Context, run *execution, c chain) (chain, error) {
	previous := c.Previous
	for i := 0; i < maxAncestors && c.Home == "" && previous != ""; i++ {
		before, err := s.readChain(ctx, &execution{WorkflowId: run.GetWorkflowId(), RunId: previous}, false)
		if err != nil && !isNotFound(err) {
			return c, err
		}
		c.Home, previous = before.Home, before.Previous
	}
	if c.Home != "" {
		s.p.chains.Add(run.GetRunId(), c)
	}
	return c, nil
}

// bind returns the chain of a run that is about to be written to from outside
// its tasks. A run whose tasks have left no stamp, because they came before the
// plugin or run in another SDK, is given a home by signal: the first one wins.
func (s server) bind(ctx context.Context, run *execution) (chain, error) {
	delays := newBackOff(time.Second)
	for {
		c, err := s.locate(ctx, run, false)
		if err != nil || c.Home != "" || !c.Worked {
			return c, err
		}
		if err := s.signal(ctx, run, wakeSignal, "streambed-home-"+run.GetRunId(), nil); isNotFound(err) {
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

// checkHome refuses to split a stream between two stores.
func (p *Provider) checkHome(home streambed.StoreID, owner string) error {
	if home == "" || p.store == nil || home == p.store.ID() {
		return nil
	}
	return fmt.Errorf("%w: the stream of %q is in store %s, and this process has store %s; "+
		"every worker and reader of a workflow needs the same store, and a directory that was removed or replaced is another store",
		ErrWrongStore, owner, home, p.store.ID())
}

func workflowStream(namespace, workflowID, firstRun string) streambed.Name {
	return streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: namespace, ID: workflowID, Run: firstRun}
}
