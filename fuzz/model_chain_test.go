package fuzz

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A modelChain is the part of a model that follows a workflow's tasks and runs.
type modelChain struct {
	stages []modelStage
	// runs are those that are not forgotten. nextFrom is where the next one's records start.
	runs     map[string]*modelRun
	live     *modelRun
	nextFrom int64
	replaced int64
	carried  map[string]streambed.Cursor
	// reader is the live run's, if it has one, and place is where that starts.
	reader *protocol.RunReader
	place  modelPlace
	// held is what the last look showed, until a promotion or the end of a run.
	held *modelShown
	// mayHold says that there has been a look since the last promotion.
	mayHold bool
	// unreadBelow is the base as it was when the stream had last not been read by any run.
	unreadBelow int64
}

type modelStage struct {
	task    streambed.Task
	effects protocol.Effects
	// shown is what the task saw, if it looked.
	shown *modelShown
}

type modelRun struct {
	protocol.Run
	// origin is where its History's records begin, and carried what it began with.
	origin   int64
	carried  map[string]streambed.Cursor
	receipts map[string]protocol.Receipt
	// shown is all that it must be able to replay.
	shown   []*modelShown
	watched bool
}

type modelShown struct {
	from streambed.Cursor
	view protocol.View
}

func (m *model) staged(task streambed.Task) int {
	return slices.IndexFunc(m.stages, func(s modelStage) bool { return s.task.ID == task.ID })
}

func (m *model) receipt(task streambed.Task) (receipt protocol.Receipt, ok bool) {
	if run := m.runs[task.Run]; run != nil {
		receipt, ok = run.receipts[task.ID]
	}
	return receipt, ok
}

func (m *model) stage(s modelStage) {
	if _, done := m.receipt(s.task); !done && m.staged(s.task) < 0 {
		m.stages = append(m.stages, s)
	}
}

func (m *model) drop(task streambed.Task) {
	m.stages = slices.DeleteFunc(m.stages, func(s modelStage) bool { return s.task.ID == task.ID })
}

func (m *model) promote(task streambed.Task) (protocol.Receipt, error) {
	if at := m.staged(task); at > 0 {
		return protocol.Receipt{}, protocol.ErrEarlierStage
	} else if receipt, done := m.receipt(task); done {
		return receipt, nil
	} else if at < 0 {
		return receipt, protocol.ErrNoStage
	}
	effects, shown := m.stages[0].effects, m.stages[0].shown
	m.held, m.mayHold = nil, false
	m.noteUnread()
	m.drop(task)
	if m.live == nil || m.live.ID != task.Run {
		m.beginRun(task.Run, nil)
	}
	receipt := protocol.Receipt{From: m.end, To: m.end + int64(len(effects.Entries))}
	m.live.receipts[task.ID] = receipt
	if shown != nil {
		m.live.shown = append(m.live.shown, shown)
	}
	for _, v := range effects.Verdicts {
		m.applyVerdict(v)
	}
	if effects.Watch != nil {
		m.reader, m.live.watched = nil, true
		for _, reader := range effects.Watch.Readers {
			m.add("", m.replaced+1, effects.Entries[:reader.Published])
			effects.Entries = effects.Entries[reader.Published:]
			m.reader, m.place = &reader, m.placeReader(&reader, receipt.From)
		}
	}
	for _, stopped := range effects.Carry {
		carried := map[string]streambed.Cursor{}
		maps.Copy(carried, m.carried)
		carried[stopped.Topic], m.carried = stopped.At, carried
	}
	m.add("", m.replaced+1, effects.Entries)
	if effects.Policy != nil {
		m.policy = *effects.Policy
	}
	m.applyPolicy()
	m.base = max(m.base, min(effects.Truncate, m.end))
	if m.closed == "" {
		m.closed = effects.Close
	}
	if effects.EndsRun || m.closed != "" {
		m.endRun()
	}
	return receipt, nil
}

func (m *model) endRun() {
	if m.live != nil {
		m.live.To, m.nextFrom = m.end, m.end
	}
	m.live, m.reader, m.held = nil, nil, nil
}

func (m *model) enterRun(id string) *modelRun {
	m.endRun()
	if m.runs[id] == nil {
		m.runs[id] = &modelRun{
			Run: protocol.Run{ID: id, From: m.nextFrom}, origin: m.nextFrom, carried: m.carried, receipts: map[string]protocol.Receipt{},
		}
	}
	m.live = m.runs[id]
	return m.live
}

func (m *model) beginRun(id string, replaces *protocol.Replacement) {
	m.noteUnread()
	if replaces == nil || m.runs[id] != nil {
		m.enterRun(id)
		return
	}
	old := m.runs[replaces.Run]
	if old == nil && replaces.Continued {
		old = new(modelRun)
	} else if old == nil {
		old = m.enterRun(replaces.Run)
	}
	run, from := m.enterRun(id), old.origin
	if replaces.Reset {
		run.ResetFrom, run.origin = replaces.Run, old.origin
		if kept := m.keptReceipt(old, replaces.Kept); kept != nil {
			from = kept.To
		}
	}
	run.carried, m.carried = old.carried, old.carried
	m.replaced, m.closed = m.replaced+1, ""
	delete(m.written, "")
	m.notice("", m.replaced+1, from)
}

// keptReceipt finds a task in the runs that a reset copied it from. If it is lost, it finds the last before it in the nearest of them.
func (m *model) keptReceipt(source *modelRun, kept streambed.Task) (nearest *protocol.Receipt) {
	for ; source != nil && kept.ID != ""; source = m.runs[source.ResetFrom] {
		for started := kept.Started; started >= 0; started-- {
			receipt, ok := source.receipts[modelTaskID(started)]
			switch {
			case ok && started == kept.Started:
				return &receipt
			case ok && nearest == nil:
				nearest = &receipt
			}
		}
	}
	return nearest
}

func modelTaskID(started int64) string { return fmt.Sprint("task ", started) }

func (m *model) reconcile(outcome streambed.Outcome) error {
	if len(m.stages) > 0 {
		return protocol.ErrEarlierStage
	}
	if m.closed = outcome; outcome != "" {
		m.endRun()
	}
	return nil
}

func (m *model) forget(id string) {
	for _, run := range m.runs {
		if run.ResetFrom == id || (run == m.live && run.ID == id) {
			return
		}
	}
	delete(m.runs, id)
	maps.DeleteFunc(m.work, func(producer string, _ *modelWork) bool { return strings.HasPrefix(producer, id+"/") })
	maps.DeleteFunc(m.begun, func(producer string, _ int64) bool { return strings.HasPrefix(producer, id+"/") })
	maps.DeleteFunc(m.written, func(producer string, _ []streambed.Record) bool { return strings.HasPrefix(producer, id+"/") })
}
