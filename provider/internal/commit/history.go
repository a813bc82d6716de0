package commit

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A history is what the provider has seen of one run's events while the run has a task in this process.
type history struct {
	// holders counts those tasks. The committer's mu guards it.
	holders int
	// used says that the run's code has used its stream.
	used atomic.Bool
	// localWrote says that a local activity has written since the last task was staged.
	localWrote atomic.Bool

	mu sync.Mutex
	// task is the last to arrive that is no query, if any has.
	task *task
	// chain has no binding. That comes from bindings, which are the last stamped completion and the other events that bind, by id.
	chain     temporal.Chain
	bindings  map[int64]*historypb.HistoryEvent
	lastBound int64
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
		h = &history{identities: map[int64]string{}, activities: map[int64]*historypb.HistoryEvent{}, bindings: map[int64]*historypb.HistoryEvent{}}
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

// NoteLocalWrite has the task that is running one of a run's local activities staged, even if it has no effects.
// History has no event for the activity, so only that task's receipt can show that Temporal has lost it.
func (c *Committer) NoteLocalWrite(run string) {
	if h := c.history(run); h != nil {
		h.localWrote.Store(true)
	}
}

func (h *history) note(events []*historypb.HistoryEvent) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, event := range events {
		// After a rollback an id has another event, while a task from before it may still hold this history.
		id := event.GetEventId()
		delete(h.identities, id-1)
		delete(h.activities, id)
		h.noteChain(event)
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

// noteChain takes events in any order, since a task's own can come before the first page.
func (h *history) noteChain(event *historypb.HistoryEvent) {
	id := event.GetEventId()
	if !temporal.Binds(event) {
		h.chain.Learn(event)
		return
	}
	if id < h.lastBound {
		return
	}
	if event.GetWorkflowTaskCompletedEventAttributes() != nil {
		maps.DeleteFunc(h.bindings, func(earlier int64, _ *historypb.HistoryEvent) bool { return earlier < id })
		h.lastBound = id
	}
	h.bindings[id] = event
}

// bind gives a chain, as it stood before the events that have been seen, the binding that it has after them.
func (h *history) bind(chain *temporal.Chain) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(h.bindings)) {
		chain.Learn(h.bindings[id])
	}
}

func (h *history) setTask(t *task) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.task = t
}

func (h *history) lastArrived() *task {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.task
}

// lastStaged returns the event that started the last task before the present one whose stamp has been seen and names a stage, or 0.
func (h *history) lastStaged(stageOf func(temporal.Stamp) string) (last int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for started, identity := range h.identities {
		if started > last && (h.task == nil || started < h.task.started) && stageOf(temporal.StampOf(identity)) != "" {
			last = started
		}
	}
	return last
}

// has reports whether the events that have been seen include all of a stream's progress in their run.
func (h *history) has(p streambed.Progress) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if p.Task != "" && temporal.StampOf(h.identities[p.Started]).Task != p.Task {
		return false
	}
	for _, event := range h.activities {
		if event.GetEventTime().AsTime().UnixMicro() == p.Event {
			return true
		}
	}
	return p.Event == 0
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

// facts returns the chain's runs as far as the events tell them, and an error if some event could not be read.
func (h *history) facts() (temporal.Chain, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.chain, h.unreadable
}
