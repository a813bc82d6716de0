// Package outcome derives from History what Temporal decided about each activity, as verdicts for the store.
// It is pure: a worker feeds it the events that pass, and the reconciler those that it reads.
//
// The store applies a verdict to the activity's producer. Records of an attempt other than the
// one that Temporal ended with are superseded. An activity that did not succeed is fenced and marked.
package outcome

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	commandpb "go.temporal.io/api/command/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A Ledger holds what some events say about a run's activities. It takes them in any order, and any number of times.
type Ledger struct {
	// activities are by the id of the event that scheduled each.
	activities map[int64]*activity
	// byProducer has those that have an id, by their producer without its run.
	byProducer map[string]*activity
	// marking has the completion events of the tasks whose worker marks activities that wait for cancellation.
	marking map[int64]bool
	// ended is the event that closed the run, if any.
	ended moment
	// children are the workflows that have closed since [Ledger.Take].
	children []string
}

// A moment is an event's id and its time, in Unix microseconds.
type moment struct{ id, at int64 }

func momentOf(event *historypb.HistoryEvent) moment { return moment{event.GetEventId(), timeOf(event)} }

type activity struct {
	// producer lacks its run, and is empty until the event that scheduled it has been seen. Task is that of the task which did.
	producer string
	task     int64
	// waits says that the workflow waits for it after a cancellation, and marked that this is known.
	waits, marked bool

	// attempt and started are those of its last attempt. History has them only once it has closed.
	attempt int32
	started time.Time
	// canceled and closed are those events.
	canceled, closed moment
	outcome          streambed.Outcome
}

// Matters reports whether a ledger learns anything from an event.
func Matters(event *historypb.HistoryEvent) bool {
	switch event.GetEventType() {
	case enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, enumspb.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED,
		enumspb.EVENT_TYPE_ACTIVITY_TASK_STARTED, enumspb.EVENT_TYPE_ACTIVITY_TASK_CANCEL_REQUESTED:
		return true
	}
	_, closed := temporal.ActivityEnd(event)
	_, ended := temporal.RunEnd(event)
	return closed != "" || ended != "" || closedChild(event) != ""
}

func (l *Ledger) activity(scheduled int64) *activity {
	if l.activities == nil {
		l.activities, l.byProducer = map[int64]*activity{}, map[string]*activity{}
	}
	if l.activities[scheduled] == nil {
		l.activities[scheduled] = new(activity)
	}
	return l.activities[scheduled]
}

// Learn takes an event.
func (l *Ledger) Learn(event *historypb.HistoryEvent) {
	if e := event.GetActivityTaskScheduledEventAttributes(); e != nil {
		a := l.activity(event.GetEventId())
		a.producer, a.task = Producer("", e.GetActivityId(), event.GetEventTime().AsTime()), e.GetWorkflowTaskCompletedEventId()
		l.byProducer[a.producer] = a
		_, a.waits = e.GetHeader().GetFields()[waitsHeader]
	} else if e := event.GetActivityTaskStartedEventAttributes(); e != nil {
		a := l.activity(e.GetScheduledEventId())
		a.attempt, a.started = e.GetAttempt(), event.GetEventTime().AsTime()
	} else if e := event.GetActivityTaskCancelRequestedEventAttributes(); e != nil {
		l.activity(e.GetScheduledEventId()).canceled = momentOf(event)
	} else if scheduled, outcome := temporal.ActivityEnd(event); outcome != "" {
		a := l.activity(scheduled)
		a.closed, a.outcome = momentOf(event), outcome
	} else if _, outcome := temporal.RunEnd(event); outcome != "" {
		l.ended = momentOf(event)
	} else if child := closedChild(event); child != "" {
		l.children = append(l.children, child)
	} else if temporal.StampOf(event.GetWorkflowTaskCompletedEventAttributes().GetIdentity()).Version >= 2 {
		if l.marking == nil {
			l.marking = map[int64]bool{}
		}
		l.marking[event.GetEventId()] = true
	}
}

// notYetAnEvent stands for the id of an event that a command will make.
const notYetAnEvent = math.MaxInt64

// LearnCommands takes those of a task that is about to complete.
func (l *Ledger) LearnCommands(commands []*commandpb.Command, endsRun bool) {
	for _, command := range commands {
		if c := command.GetRequestCancelActivityTaskCommandAttributes(); c != nil {
			l.activity(c.GetScheduledEventId()).canceled = moment{id: notYetAnEvent}
		}
	}
	if endsRun {
		l.ended = moment{id: notYetAnEvent}
	}
}

func closedChild(event *historypb.HistoryEvent) (workflowID string) {
	return cmp.Or(
		event.GetChildWorkflowExecutionCompletedEventAttributes().GetWorkflowExecution(),
		event.GetChildWorkflowExecutionFailedEventAttributes().GetWorkflowExecution(),
		event.GetChildWorkflowExecutionCanceledEventAttributes().GetWorkflowExecution(),
		event.GetChildWorkflowExecutionTimedOutEventAttributes().GetWorkflowExecution(),
		event.GetChildWorkflowExecutionTerminatedEventAttributes().GetWorkflowExecution(),
	).GetWorkflowId()
}

// A Decision is the verdict on one activity.
type Decision struct {
	protocol.Verdict
	// Event is the id of the one that decided it.
	Event int64
	// Routine says that it succeeded at its first attempt, so that a stream most likely has nothing to change.
	Routine bool
}

// decide reports false for an activity that the workflow still waits for.
func (l *Ledger) decide(a *activity, run string) (Decision, bool) {
	var d Decision
	// An activity that was scheduled with no plugin may be waited for, so it is left to write until it closes.
	abandons := !a.waits && (a.marked || l.marking[a.task])
	switch {
	case a.producer == "":
		return d, false
	case a.canceled.id != 0 && abandons:
		d.Event, d.At, d.Outcome = a.canceled.id, a.canceled.at, streambed.Canceled
	case a.closed.id != 0:
		d.Event, d.At, d.Outcome = a.closed.id, a.closed.at, a.outcome
		if !a.started.IsZero() {
			d.Started = a.started.UnixMicro()
		}
		if a.outcome == streambed.Completed {
			d.Outcome, d.Routine = "", a.attempt == 1
		}
	case l.ended.id != 0:
		d.Event, d.At, d.Outcome = l.ended.id, l.ended.at, streambed.Ended
	default:
		return d, false
	}
	d.Producer = run + a.producer
	return d, true
}

// Decision returns the one on a producer of a run, if there is one yet.
func (l *Ledger) Decision(run, producer string) (Decision, bool) {
	a := l.byProducer[withinRun(run, producer)]
	if a == nil {
		return Decision{}, false
	}
	d, decided := l.decide(a, run)
	d.Producer = producer
	return d, decided
}

// Len returns the number of activities that the ledger holds.
func (l *Ledger) Len() int { return len(l.activities) }

// Decisions returns those on the activities of a run, in the order made.
func (l *Ledger) Decisions(run string) (all []Decision) {
	for _, a := range l.activities {
		if d, decided := l.decide(a, run); decided {
			all = append(all, d)
		}
	}
	slices.SortFunc(all, func(a, b Decision) int {
		return cmp.Or(cmp.Compare(a.Event, b.Event), cmp.Compare(a.Producer, b.Producer))
	})
	return all
}

// Take returns the decisions and the children that have closed, and keeps only the activities that are still
// open. It is for a ledger that has had every event up to some point, and goes on with those after it.
func (l *Ledger) Take(run string) (all []Decision, children []string) {
	all, children = l.Decisions(run), l.children
	maps.DeleteFunc(l.activities, func(_ int64, a *activity) bool {
		a.marked = a.marked || l.marking[a.task]
		_, decided := l.decide(a, run)
		if decided {
			delete(l.byProducer, a.producer)
		}
		return decided || a.producer == ""
	})
	l.marking, l.children = nil, nil
	return all, children
}
