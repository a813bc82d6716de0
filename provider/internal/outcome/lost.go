package outcome

import (
	"maps"
	"slices"

	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// Lacks reports whether the end of a run's History shows that some of a stream's progress in that run is lost.
// It reads at most limit events, and what lies further back counts as kept.
func Lacks(backward temporal.Events, p streambed.Progress, limit int) (bool, error) {
	needTask, needEvent := p.Task != "", p.Event != 0
	if !needTask && !needEvent {
		// That the run exists is all that there is to see.
		limit = 1
	}
	for event, err := range backward {
		if err != nil {
			return false, err
		}
		id, at, completed := event.GetEventId(), timeOf(event), event.GetWorkflowTaskCompletedEventAttributes()
		// A History that has one of the two has all that came before it.
		if needTask && id <= p.Started+1 {
			if temporal.StampOf(completed.GetIdentity()).Task != p.Task {
				return true, nil
			}
			return needEvent && p.Event > at, nil
		}
		if needEvent && at == p.Event {
			return false, nil
		}
		if needEvent && completed != nil && at < p.Event {
			return true, nil
		}
		limit--
		if limit == 0 {
			return false, nil
		}
	}
	return needTask || needEvent, nil
}

func timeOf(event *historypb.HistoryEvent) int64 { return event.GetEventTime().AsTime().UnixMicro() }

// A Survivor is the whole History of the run that goes on after Temporal has gone back in time.
type Survivor struct {
	// Kept is the part of the stream's progress that the History has.
	Kept streambed.Progress
	// LostTasks says that it lacks some task or run of that progress, and LostEvent that it lacks its event.
	LostTasks, LostEvent bool

	// All that was lost happened after keptUntil, and no later than lostUntil. Both are Unix microseconds.
	keptUntil, lostUntil int64
	ledger               Ledger
}

// Survive compares a run's History, from its last event, with a stream's progress in that run or a later one.
func Survive(run string, backward temporal.Events, p streambed.Progress) (*Survivor, error) {
	s := &Survivor{Kept: streambed.Progress{Run: run}, lostUntil: max(p.Changed, p.Event)}
	hasTask, hasEvent := p.Task == "", p.Event == 0
	for event, err := range backward {
		if err != nil {
			return nil, err
		}
		s.ledger.Learn(event)
		at := timeOf(event)
		hasEvent = hasEvent || at == p.Event
		completed := event.GetWorkflowTaskCompletedEventAttributes()
		task := temporal.StampOf(completed.GetIdentity()).Task
		// The run's beginning and its staged tasks are from before the loss. For its other tasks only the time can tell.
		begins := event.GetEventId() == 1 || event.GetWorkflowTaskFailedEventAttributes().GetNewRunId() == run
		if begins || task != "" || (completed != nil && at <= s.lostUntil) {
			s.keptUntil = max(s.keptUntil, at)
		}
		hasTask = hasTask || task == p.Task
		if task != "" && s.Kept.Task == "" {
			s.Kept.Task, s.Kept.Started = task, completed.GetStartedEventId()
		}
	}
	s.Kept.Event, s.LostTasks, s.LostEvent = s.keptUntil, run != p.Run || !hasTask, !hasEvent
	return s, nil
}

// Follows reports whether a time, in Unix microseconds, is after all that the History is sure to have kept.
func (s *Survivor) Follows(at int64) bool { return s.keptUntil < at }

// wasLost reports whether a time, in Unix microseconds, is in the stretch that the History may have lost.
func (s *Survivor) wasLost(at int64) bool { return s.Follows(at) && at <= s.lostUntil }

// Verdicts returns those that take a stream's activities back to what the History has. The work was listed before the History was read.
func (s *Survivor) Verdicts(listed []protocol.Work) (verdicts []protocol.Verdict) {
	run, unlisted := s.Kept.Run, s.undecided()
	for _, work := range listed {
		v := protocol.Verdict{Producer: work.Producer, Target: work.Target}
		decision, decided := s.ledger.Decision(run, work.Producer)
		switch {
		case work.Home != streambed.StreamID{}, work.Reads:
		case work.Local:
			// If it runs again it has the same producer, so it is not fenced.
			v.Void, v.Undo = s.wasLost(work.Scheduled), s.wasLost(work.Scheduled)
		case work.Run != run:
			v.Void = s.wasLost(work.Scheduled)
		case work.Tasks:
			// The run's next promotion supersedes what its lost tasks published.
			v.Undo = !work.Open
		case s.ledger.byProducer[withinRun(run, work.Producer)] == nil:
			v.Void = true
		default:
			delete(unlisted, run+withinRun(run, work.Producer))
			v.Undo = !work.Open && (!decided || decision.At > s.lostUntil)
		}
		if v.Void || v.Undo {
			verdicts = append(verdicts, v)
		}
	}
	// A retry or a reset that was lost has fenced the run's open activities, and taken them off the list.
	for _, producer := range slices.Sorted(maps.Keys(unlisted)) {
		verdicts = append(verdicts, protocol.Verdict{Producer: producer, Undo: true})
	}
	return verdicts
}

// undecided returns the producers of the activities that the workflow still waits for.
func (s *Survivor) undecided() map[string]bool {
	open := map[string]bool{}
	for producer, a := range s.ledger.byProducer {
		if _, decided := s.ledger.decide(a, ""); !decided {
			open[s.Kept.Run+producer] = true
		}
	}
	return open
}
