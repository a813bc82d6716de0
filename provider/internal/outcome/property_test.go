package outcome_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/outcome"
)

// A simulation is a random run. It notes each decision as its workflow would meet it, and so is the ledger's oracle.
type simulation struct {
	*history
	random *rand.Rand

	all, open []*simulated
	want      []outcome.Decision
	// tasks are the events that started them.
	tasks []int64
}

type simulated struct {
	scheduled
	// abandons says that a cancellation does not wait for it.
	abandons, cancelled bool
	// decidedBy is the event at which the workflow moved on from it.
	decidedBy int64
}

func pick[T any](random *rand.Rand, among ...T) T { return among[random.IntN(len(among))] }

// forEachSimulation runs a property on many runs. A failure names its seed.
func forEachSimulation(t *testing.T, property func(*testing.T, *simulation)) {
	for seed := range uint64(300) {
		s := &simulation{history: newHistory(withPlugin), random: rand.New(rand.NewPCG(seed, 0))}
		for range 1 + s.random.IntN(12) {
			s.runTask()
			s.closeSome()
		}
		if s.random.IntN(2) == 0 {
			s.add(enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED)
			for _, a := range s.open {
				s.decide(a, outcome.Decision{Verdict: protocol.Verdict{Outcome: streambed.Ended}})
			}
		}
		if !t.Run("seed "+strconv.FormatUint(seed, 10), func(t *testing.T) { property(t, s) }) {
			return
		}
	}
}

func (s *simulation) decide(a *simulated, d outcome.Decision) {
	if a.decidedBy == 0 {
		a.decidedBy = s.last()
		d.Producer, d.Event = a.producer(run), a.decidedBy
		d.At = s.events[d.Event-1].GetEventTime().AsTime().UnixMicro()
		s.want = append(s.want, d)
	}
}

func (s *simulation) runTask() {
	worker := pick(s.random, withPlugin, withPlugin, withVersion1, withoutPlugin)
	s.tasks = append(s.tasks, s.task(worker))
	for _, a := range s.open {
		if !a.cancelled && s.random.IntN(4) == 0 {
			a.cancelled = true
			s.requestCancel(a.scheduled)
			if a.abandons {
				s.decide(a, outcome.Decision{Verdict: protocol.Verdict{Outcome: streambed.Canceled}})
			}
		}
	}
	for range s.random.IntN(4) {
		waits := worker == withPlugin && s.random.IntN(3) == 0
		// The ids repeat, as those that a workflow chooses may.
		a := &simulated{scheduled: s.schedule(pick(s.random, "a", "b", "a/b"), waits), abandons: worker == withPlugin && !waits}
		s.all, s.open = append(s.all, a), append(s.open, a)
	}
}

func (s *simulation) closeSome() {
	s.open = slices.DeleteFunc(s.open, func(a *simulated) bool {
		if s.random.IntN(3) > 0 {
			return false
		}
		attempt, how := s.random.Int32N(4), streambed.TimedOut
		if attempt > 0 {
			how = pick(s.random, streambed.Completed, streambed.Failed, streambed.TimedOut, streambed.Canceled)
		}
		d := outcome.Decision{Verdict: protocol.Verdict{Started: s.close(a.scheduled, attempt, how), Outcome: how}}
		if how == streambed.Completed {
			d.Outcome, d.Routine = "", attempt == 1
		}
		s.decide(a, d)
		return true
	})
}

func TestLedgerTakesEventsInAnyOrderAndAnyNumberOfTimes(t *testing.T) {
	forEachSimulation(t, func(t *testing.T, s *simulation) {
		inOrder := learn(new(outcome.Ledger), s.events).Decisions(run)
		require.ElementsMatch(t, s.want, inOrder)
		require.True(t, slices.IsSortedFunc(inOrder, func(a, b outcome.Decision) int { return int(a.Event - b.Event) }))

		events := slices.Clone(s.events)
		for range len(events) {
			events = append(events, pick(s.random, s.events...))
		}
		s.random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
		// This one also gets the events that do not matter.
		var ledger outcome.Ledger
		for _, event := range events {
			ledger.Learn(event)
		}
		require.Equal(t, inOrder, ledger.Decisions(run))
		for _, a := range s.all {
			d, decided := ledger.Decision(run, a.producer(run))
			require.Equal(t, a.decidedBy != 0, decided)
			require.True(t, !decided || (d.Producer == a.producer(run) && slices.Contains(s.want, d)), "the decision %v", d)
		}
	})
}

func TestTakeAcrossTasksEqualsDecisionsAtOnce(t *testing.T) {
	forEachSimulation(t, func(t *testing.T, s *simulation) {
		var ledger outcome.Ledger
		var got []outcome.Decision
		var seen int64
		for _, through := range append(s.tasks, s.last()) {
			// A worker that replays meets several tasks at once.
			if through < s.last() && s.random.IntN(4) == 0 {
				continue
			}
			events := slices.Clone(s.events[seen:through])
			s.random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
			taken, _ := learn(&ledger, events).Take(run)
			got, seen = append(got, taken...), through
		}
		require.Equal(t, learn(new(outcome.Ledger), s.events).Decisions(run), got)
		require.Equal(t, len(s.all)-len(got), ledger.Len(), "it keeps only the open activities")
	})
}

func TestResetsKeepWhatWasDecidedBeforeBothPoints(t *testing.T) {
	forEachSimulation(t, func(t *testing.T, s *simulation) {
		first := s.random.IntN(len(s.tasks))
		point, earlier := s.tasks[first], s.tasks[s.random.IntN(first+1)]
		once := s.reset(run, "once", point)
		byOnce, byTwice := byReset(t, "once", once), byReset(t, "twice", once.reset("once", "twice", earlier))
		for _, a := range s.all {
			require.Equal(t, a.decidedBy == 0 || a.decidedBy > point, byOnce.Undoes(a.work(run)))
			require.Equal(t, a.decidedBy == 0 || a.decidedBy > earlier, byTwice.Undoes(a.work(run)))
		}
	})
}
