package commit

import (
	"cmp"
	"sync"
	"sync/atomic"

	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A history is what the provider has seen of one run's events while the run has a task in this process.
type history struct {
	// holders counts those tasks. The committer's mu guards it.
	holders int
	// used says that the run's code has used its stream.
	used atomic.Bool

	mu    sync.Mutex
	chain temporal.Chain
	// identities are those of the completed tasks, by the id of the event that started each.
	identities map[int64]string
	lastTask   int64
	// activities are the events that an [outcome.Ledger] learns from, by id.
	activities map[int64]*historypb.HistoryEvent
	// unreadable is set if one of the provider's signals has reached this process encoded, or says that the stream was erased.
	unreadable error
	// marked says that the run has the signal of [temporal.Server.MarkUpgraded].
	marked bool
}

// holdHistory and dropHistory are called with mu held.
func (c *Committer) holdHistory(key string) *history {
	h := c.histories[key]
	if h == nil {
		h = &history{identities: map[int64]string{}, activities: map[int64]*historypb.HistoryEvent{}}
		c.histories[key] = h
	}
	h.holders++
	return h
}

func (c *Committer) dropHistory(key string) {
	h := c.histories[key]
	h.holders--
	if h.holders == 0 {
		delete(c.histories, key)
	}
}

func (c *Committer) history(key string) *history {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.histories[key]
}

func (h *history) note(events []*historypb.HistoryEvent) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, event := range events {
		// A task's own events can come before the first page.
		if h.chain.Store == "" || event.GetWorkflowExecutionStartedEventAttributes() != nil {
			h.chain.Learn(event)
		}
		if outcome.Matters(event) {
			h.activities[event.GetEventId()] = event
		}
		h.marked = h.marked || temporal.IsUpgradeMark(event)
		if completed := event.GetWorkflowTaskCompletedEventAttributes(); completed != nil {
			h.identities[completed.GetStartedEventId()] = completed.GetIdentity()
			h.lastTask = max(h.lastTask, completed.GetStartedEventId())
		} else if h.unreadable == nil {
			h.unreadable = cmp.Or(temporal.CheckReadable(event), temporal.CheckErased(event))
		}
	}
}

// stamp returns that of the task which started at an event, if its completion has been seen.
func (h *history) stamp(started int64) (_ temporal.Stamp, seen bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	identity, seen := h.identities[started]
	return temporal.StampOf(identity), seen
}

// taskAfter returns the event that started the first completed task after another, or 0.
func (h *history) taskAfter(started int64) (next int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// It is a few events on, unless those are many signals or commands.
	for id := started + 1; id <= h.lastTask; id++ {
		if _, completed := h.identities[id]; completed {
			return id
		}
	}
	return 0
}

// teach has a ledger learn the events after one, and returns the last.
func (h *history) teach(ledger *outcome.Ledger, after int64) (last int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	last = after
	for id, event := range h.activities {
		if id > after {
			ledger.Learn(event)
			last = max(last, id)
		}
	}
	return last
}

// isUnmarked reports whether the run has a task of version 1, and nothing to stop a worker of that version.
func (h *history) isUnmarked() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, identity := range h.identities {
		if temporal.StampOf(identity).Version == 1 {
			return !h.marked
		}
	}
	return false
}

// facts returns the chain as far as the events tell it, and an error if some event could not be read.
func (h *history) facts() (temporal.Chain, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.chain, h.unreadable
}
