package commit

import (
	commandpb "go.temporal.io/api/command/v1"
	enumspb "go.temporal.io/api/enums/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// An ending is what a task's commands do to its run.
type ending struct {
	endsRun bool
	// outcome is set if they surely end the chain too.
	outcome streambed.Outcome
}

// endingOf takes whether the run has a cron schedule or a retry policy, with which the server may follow it with another.
func endingOf(commands []*commandpb.Command, cron, retries bool) ending {
	for _, command := range commands {
		var outcome streambed.Outcome
		var mayGoOn bool
		switch command.GetCommandType() {
		case enumspb.COMMAND_TYPE_COMPLETE_WORKFLOW_EXECUTION:
			outcome, mayGoOn = streambed.Completed, cron
		case enumspb.COMMAND_TYPE_FAIL_WORKFLOW_EXECUTION:
			outcome, mayGoOn = streambed.Failed, cron || retries
		case enumspb.COMMAND_TYPE_CANCEL_WORKFLOW_EXECUTION:
			outcome = streambed.Canceled
		case enumspb.COMMAND_TYPE_CONTINUE_AS_NEW_WORKFLOW_EXECUTION:
			mayGoOn = true
		default:
			continue
		}
		if mayGoOn {
			outcome = ""
		}
		return ending{endsRun: true, outcome: outcome}
	}
	return ending{}
}

// followOn is all that decides whether a staged task asks the server for another at once.
type followOn struct {
	endsRun bool
	// discardable says that the server would otherwise discard the task, with its stamp.
	discardable bool
	// needed and wanted are as in [runstate.Result].
	needed, wanted bool
	// followedOn says that this task was itself asked for.
	followedOn bool
}

func (f followOn) asks() bool {
	// A run that publishes whenever it reads would go on at full speed. So every second task is left to a wake, which has a pace.
	return !f.endsRun && (f.discardable || f.needed || (f.wanted && !f.followedOn))
}

// A fate is what became of a staged task.
type fate int

const (
	undecided fate = iota
	accepted
	refused
)

// fateOf looks for the event after the task's start.
func fateOf(task streambed.Task, backward temporal.Events) (fate, error) {
	movedOn := false
	for event, err := range backward {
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
		_, outcome := temporal.RunEnd(event)
		stamp := temporal.StampOf(completed.GetIdentity())
		switch found := event.GetEventId() == task.Started+1; {
		case found && (stamp.Task == task.ID || stamp.Shared() == task.ID):
			return accepted, nil
		case movedOn || outcome != "" || (found && !provisional):
			return refused, nil
		}
		break
	}
	return undecided, nil
}
