package temporal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// A chain is bound to the store that its History names. The binding can move: while the
// chain has not used its stream, and once an operator has declared that store lost.

// unusedField is in recorded Histories.
const unusedField = "n"

// AsUnused returns the stamp, saying that its chain has not used its stream.
func (s Stamp) AsUnused() Stamp { return s.with(unusedField) }

// IsUnused reports whether the stamp says that.
func (s Stamp) IsUnused() bool {
	return slices.Contains(strings.Split(s.fields, ":"), unusedField)
}

// Binds reports whether an event says anything of its chain's store.
func Binds(event *historypb.HistoryEvent) bool { return bindingStamp(event).Store != "" }

func bindingStamp(event *historypb.HistoryEvent) Stamp {
	if signal := event.GetWorkflowExecutionSignaledEventAttributes(); signal.GetSignalName() == BindSignal {
		return StampOf(signal.GetIdentity())
	}
	return StampOf(cmp.Or(
		event.GetWorkflowTaskCompletedEventAttributes().GetIdentity(),
		event.GetActivityTaskCompletedEventAttributes().GetIdentity(),
		event.GetActivityTaskFailedEventAttributes().GetIdentity(),
		event.GetActivityTaskCanceledEventAttributes().GetIdentity(),
	))
}

// learnBinding takes the run's next event.
func (c *Chain) learnBinding(event *historypb.HistoryEvent) {
	switch stamp := bindingStamp(event); {
	case stamp.Store == "":
	case event.GetWorkflowTaskCompletedEventAttributes() != nil:
		c.Store, c.Unused = stamp.Store, stamp.IsUnused()
	case event.GetWorkflowExecutionSignaledEventAttributes() != nil:
		if c.Store == "" || c.Unused {
			c.Store, c.Unused = stamp.Store, false
		}
	case stamp.Store == c.Store:
		// An activity has written.
		c.Unused = false
	}
}

// learnLast takes the end of a History, back to its last stamped task but no more than limit events. It reports whether it found that task.
func (c *Chain) learnLast(backward Events, limit int) (found bool, _ error) {
	var events []*historypb.HistoryEvent
	for event, err := range backward {
		if err != nil {
			return false, err
		}
		if Binds(event) {
			events = append(events, event)
			found = event.GetWorkflowTaskCompletedEventAttributes() != nil
		}
		limit--
		if found || limit == 0 {
			break
		}
	}
	for _, event := range slices.Backward(events) {
		c.Learn(event)
	}
	return found, nil
}

// ChainNow is [Server.Chain] with the binding that the run has now. That other can give any that it has had.
func (s Server) ChainNow(ctx context.Context, run Run) (Chain, error) {
	c, err := s.Chain(ctx, run)
	if err != nil {
		return c, err
	}
	if _, err := c.learnLast(s.HistoryBackward(ctx, run), maxBindingEvents); err != nil {
		return c, fmt.Errorf("streambed: reading the History of workflow %q: %w", run.Workflow, err)
	}
	s.Remember(run.ID, c)
	return c, nil
}

// maxBindingEvents bounds the search for a run's last task, which one task's commands and their results can be far ahead of.
const maxBindingEvents = 256 * historyPage

// Move binds a run whose chain has not used its stream to another store, and returns the chain. If it has used it meanwhile, it stays.
func (s Server) Move(ctx context.Context, run Run, store streambed.StoreID) (Chain, error) {
	if err := s.signal(ctx, run, store, BindSignal, "streambed-move-"+run.ID+"-"+string(store), nil); err != nil {
		return Chain{}, err
	}
	for delays := flow.BackOff(25*time.Millisecond, time.Second); ; {
		c, err := s.ChainNow(ctx, run)
		if err != nil || !c.Unused {
			return c, err
		}
		// The signal stays out of History while a task is running.
		if err := flow.Pause(ctx, delays.NextBackOff(), nil); err != nil {
			return c, err
		}
	}
}

// NoteUsed remembers that this process has opened a run's stream for writing, which History does not show yet. A chain goes by its first run.
func (cs *Clients) NoteUsed(runID string) { cs.used.Add(runID, struct{}{}) }

// IsUsed reports whether [Clients.NoteUsed] has that run.
func (cs *Clients) IsUsed(runID string) bool { return cs.used.Contains(runID) }
