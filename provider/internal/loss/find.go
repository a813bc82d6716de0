package loss

import (
	"cmp"
	"context"
	"time"

	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A Loss is what a store lacks of one chain. The zero Loss is nothing.
type Loss struct {
	// Tasks says that it lacks some task of the newest run. What it knows of the run's readers may then be out of date.
	Tasks bool
	// Read says that the newest run was shown records that are lost, so it cannot replay.
	Read bool
	// Written is when History last recorded a write that is lost, if any is.
	Written time.Time
	// ResetRun and ResetEvent are the first task that read or wrote what is lost, by the event that completed it.
	ResetRun   string
	ResetEvent int64
}

// Bounds say how far back a search goes. The zero Bounds leave out nothing.
type Bounds struct {
	// Since leaves out the events before a time.
	Since time.Time
	// Run and Started leave out all up to a task's start. The store is known to have that task.
	Run     string
	Started int64
	// Runs, if not 0, is how many runs are searched.
	Runs int
}

// Find compares a chain with the store, from the end of its newest run backward.
func Find(ctx context.Context, store protocol.Store, s temporal.Server, newest temporal.Run, bounds Bounds) (Loss, error) {
	chain, err := s.Chain(ctx, newest)
	if err != nil || chain.Store == "" {
		return Loss{}, err
	}
	search := &search{bounds: bounds, witness: newWitness(store, process.WorkflowStream(s.Namespace, newest.Workflow, chain.First), chain.Shared), newest: newest.ID}
	run := newest
	for runs := 1; run.ID != ""; runs++ {
		run.ID, err = search.visitRun(ctx, run.ID, s.HistoryBackward(ctx, run))
		// The History of an earlier run may have expired.
		if runs == bounds.Runs || (runs > 1 && temporal.IsNotFound(err)) {
			return search.loss, temporal.IgnoreNotFound(err)
		}
	}
	return search.loss, err
}

type search struct {
	bounds  Bounds
	witness *witness
	newest  string
	loss    Loss

	// run is the one being visited. Author is the one that first had these events, which differs before a reset.
	run, author string
	events      temporal.Events
	// retried says that a retry followed the run, and so has superseded its activities' records and unlisted their work.
	retried bool
	// activities has the scheduling events, still to be reached, of those whose records are lost.
	activities map[int64]bool
	// signalled says that a view of version 1 is lost, and that the task before its signal is still to be reached.
	signalled bool
}

// visitRun returns the run before this one, if the search goes on there.
func (s *search) visitRun(ctx context.Context, run string, backward temporal.Events) (previous string, _ error) {
	s.run, s.author, s.events, s.activities, s.signalled = run, run, backward, map[int64]bool{}, false
	for event, err := range backward {
		if err != nil {
			return "", err
		}
		if s.isPastBounds(event) && len(s.activities) == 0 && !s.signalled {
			return "", nil
		}
		if err := s.visit(ctx, event); err != nil {
			return "", err
		}
		if started := event.GetWorkflowExecutionStartedEventAttributes(); started != nil {
			previous, s.retried = started.GetContinuedExecutionRunId(), started.GetAttempt() > 1
		}
	}
	if s.author == s.bounds.Run {
		return "", nil
	}
	return previous, nil
}

func (s *search) isPastBounds(event *historypb.HistoryEvent) bool {
	// The event after a task's start is its completion.
	known := s.author == s.bounds.Run && s.bounds.Started > 0 && event.GetEventId() <= s.bounds.Started+1
	return known || event.GetEventTime().AsTime().Before(s.bounds.Since)
}

// authorBefore returns the run that first had the events before a reset. That need not be the reset's
// base, which may itself be a reset to the same event or a later one.
func authorBefore(reset int64, backward temporal.Events) (string, error) {
	for event, err := range backward {
		if err != nil {
			return "", err
		}
		made := cmp.Or(event.GetWorkflowTaskFailedEventAttributes().GetNewRunId(), event.GetWorkflowExecutionStartedEventAttributes().GetOriginalExecutionRunId())
		if made != "" && event.GetEventId() < reset {
			return made, nil
		}
	}
	return "", nil
}

func (s *search) visit(ctx context.Context, event *historypb.HistoryEvent) (err error) {
	switch attributes := event.GetAttributes().(type) {
	case *historypb.HistoryEvent_WorkflowTaskCompletedEventAttributes:
		return s.visitTask(ctx, event)
	case *historypb.HistoryEvent_WorkflowTaskFailedEventAttributes:
		if attributes.WorkflowTaskFailedEventAttributes.GetNewRunId() == s.author {
			s.author, err = authorBefore(event.GetEventId(), s.events)
		}
	case *historypb.HistoryEvent_ActivityTaskCompletedEventAttributes:
		if !s.retried {
			return s.visitResult(ctx, event)
		}
	case *historypb.HistoryEvent_ActivityTaskScheduledEventAttributes:
		if s.activities[event.GetEventId()] {
			delete(s.activities, event.GetEventId())
			s.resetTo(attributes.ActivityTaskScheduledEventAttributes.GetWorkflowTaskCompletedEventId())
		}
	case *historypb.HistoryEvent_WorkflowExecutionSignaledEventAttributes:
		return s.visitSignal(ctx, attributes.WorkflowExecutionSignaledEventAttributes)
	}
	return err
}

func (s *search) visitTask(ctx context.Context, event *historypb.HistoryEvent) error {
	completed := event.GetWorkflowTaskCompletedEventAttributes()
	if s.signalled {
		s.signalled = false
		s.resetTo(event.GetEventId())
	}
	stamp := temporal.StampOf(completed.GetIdentity())
	read, err := s.witness.lacksLooks(ctx, stamp)
	if err != nil {
		return err
	}
	if read {
		s.noteRead()
		s.resetTo(event.GetEventId())
	}
	staged, err := s.witness.lacksTask(ctx, stamp, s.author, completed.GetStartedEventId())
	if err != nil {
		return err
	}
	s.loss.Tasks = s.loss.Tasks || (staged && s.run == s.newest)
	shared, err := s.witness.lacksSharedTask(ctx, stamp, s.author, completed.GetStartedEventId())
	if (staged || shared) && stamp.Writes() {
		s.noteWritten(event)
		s.resetTo(event.GetEventId())
	}
	return err
}

func (s *search) visitResult(ctx context.Context, event *historypb.HistoryEvent) error {
	completed := event.GetActivityTaskCompletedEventAttributes()
	lost, err := s.witness.lacksOutput(ctx, temporal.StampOf(completed.GetIdentity()))
	if lost {
		s.noteWritten(event)
		s.activities[completed.GetScheduledEventId()] = true
	}
	return err
}

func (s *search) visitSignal(ctx context.Context, signal *historypb.WorkflowExecutionSignaledEventAttributes) error {
	view := temporal.ViewIn(signal)
	if view == nil {
		return nil
	}
	lost, err := s.witness.lacksPosition(ctx, view.Store, view.At)
	if lost {
		s.noteRead()
		s.signalled = true
	}
	return err
}

func (s *search) noteRead() { s.loss.Read = s.loss.Read || s.run == s.newest }

func (s *search) noteWritten(event *historypb.HistoryEvent) {
	if s.loss.Written.IsZero() {
		s.loss.Written = event.GetEventTime().AsTime()
	}
}

// resetTo is called with ever earlier events.
func (s *search) resetTo(event int64) { s.loss.ResetRun, s.loss.ResetEvent = s.run, event }
