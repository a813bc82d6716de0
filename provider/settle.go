package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

const (
	// fenceAfter is how long a stage may be undecided before its worker is taken
	// for dead. Being wrong is safe, and costs that task a retry.
	fenceAfter = 2 * time.Second
	// ownCommitWait is how long a commit under way in this process gets before History is asked.
	ownCommitWait = 250 * time.Millisecond
)

// A fate is what became of a staged task.
type fate int

const (
	undecided fate = iota
	accepted
	refused
)

// settle promotes or drops the stages that a stream has now, in order, up to but
// not including the task before, if given. It is also the barrier by which cause
// precedes effect: whatever followed from an accepted task finds that task staged.
func (s server) settle(ctx context.Context, id streambed.StreamID, before string) error {
	info, err := s.p.store.Describe(ctx, id)
	if err != nil {
		return err
	}
	for _, task := range info.Stages {
		if task.ID == before {
			break
		}
		if err := s.settleTask(ctx, &info, task); err != nil {
			return fmt.Errorf("streambed: settling a task of %s: %w", info.Name, err)
		}
	}
	return nil
}

func (s server) settleTask(ctx context.Context, stream *streambed.Info, task streambed.Task) error {
	p, delays := s.p, newBackOff(fenceAfter/4)
	for {
		own := p.commits.get(task.ID)
		if own != nil {
			if err := flow.Pause(ctx, ownCommitWait, own.done); err != nil {
				return err
			}
		}
		now, err := p.store.Describe(ctx, stream.ID)
		if err != nil || !slices.ContainsFunc(now.Stages, func(t streambed.Task) bool { return t.ID == task.ID }) {
			return err
		}
		fence := p.commits.get(task.ID) == nil && time.Since(task.Staged).Abs() >= fenceAfter
		switch fate, err := s.decide(ctx, stream.Name, task, fence); {
		case err != nil:
			return err
		case fate == refused:
			return s.settled(stream, &task, "dropped", p.store.Drop(ctx, stream.ID, task))
		case fate == accepted:
			if _, err = p.store.Promote(ctx, stream.ID, task); err == nil {
				flow.Nudge(p.pump(stream.ID).turn)
				p.tellRun(stream.ID)
			}
			return s.settled(stream, &task, "promoted", err)
		}
		if own == nil {
			if err := flow.Pause(ctx, delays.NextBackOff(), nil); err != nil {
				return err
			}
		}
	}
}

// settled reports a stage that its own worker did not finish, unless err says that it is still there.
func (s server) settled(stream *streambed.Info, task *streambed.Task, how string, err error) error {
	if err == nil {
		count(s.metrics(), stagesSettled, "outcome", how)
		s.p.logger().Info("streambed: settled a staged task from History", "WorkflowID", stream.Name.ID, "RunID", task.Run, "Outcome", how)
	}
	return err
}

// decide finds a task's fate. With fence, it makes one for a task that has none.
func (s server) decide(ctx context.Context, name streambed.Name, task streambed.Task, fence bool) (fate, error) {
	run := &execution{WorkflowId: name.ID, RunId: task.Run}
	fate, err := s.readFate(ctx, run, task)
	if fate != undecided || !fence || (err != nil && !isNotFound(err)) {
		if isNotFound(err) {
			err = nil
		}
		return fate, err
	}
	// Only NotFound proves the token dead: a server can be set to ignore the failure and answer success.
	// Another cluster answers that it lacks the token's namespace, and so decides nothing.
	cause := errors.New("streambed: the worker stopped before the server took this task's completion")
	if err := s.failTask(ctx, task.Token, "streambed", cause); !isNotFound(err) {
		return undecided, err
	}
	switch fate, err = s.readFate(ctx, run, task); {
	case isNotFound(err):
		s.p.logger().Error("streambed: dropping a staged task whose History was deleted before its fate was read",
			"WorkflowID", name.ID, "RunID", task.Run, "StartedEventID", task.Started)
		return refused, nil
	case fate == undecided && err == nil:
		return refused, nil
	}
	return fate, err
}

// readFate looks at the event after the task's start.
func (s server) readFate(ctx context.Context, run *execution, task streambed.Task) (fate, error) {
	movedOn := false
	for event, err := range s.historyBackward(ctx, run) {
		if err != nil {
			return undecided, err
		}
		// A failed task's event carries the identity too, so the type matters.
		completed := event.GetWorkflowTaskCompletedEventAttributes()
		if event.GetEventId() > task.Started+1 {
			movedOn = movedOn || completed != nil
			continue
		}
		// History can show scheduled and started events that are not durable, and whose ids are used again.
		provisional := event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED || event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_STARTED
		_, outcome := runEnd(event)
		switch found := event.GetEventId() == task.Started+1; {
		case found && stampOf(completed.GetIdentity()).task == task.ID:
			return accepted, nil
		case movedOn || outcome != "" || (found && !provisional):
			return refused, nil
		}
		break
	}
	return undecided, nil
}

// settleLater settles a stream's stages in the background.
func (p *Provider) settleLater(id streambed.StreamID) {
	p.ensure(p.settling, id, "settling a task", func(*job) error {
		info, err := p.store.Describe(p.ctx, id)
		if err != nil || len(info.Stages) == 0 {
			return err
		}
		s, err := p.serverFor(info.Name.Namespace)
		if err != nil {
			return err
		}
		err = s.settle(p.ctx, id, "")
		if errors.As(err, new(*serviceerror.NamespaceNotFound)) {
			return fmt.Errorf("is the client connected to the cluster that this store served? %w", err)
		}
		return err
	})
}
