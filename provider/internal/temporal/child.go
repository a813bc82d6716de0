package temporal

import (
	"context"
	"time"

	historypb "go.temporal.io/api/history/v1"
)

// maxGenerations bounds the search through a workflow's parents.
const maxGenerations = 32

// A Child is a chain that another workflow started.
type Child struct {
	FirstRun string
	Began    time.Time
}

// ChildAbove returns the child of an ancestor that a run is of, or descends from. It is zero if there is none.
func (s Server) ChildAbove(ctx context.Context, run Run, ancestor string) (Child, error) {
	for range maxGenerations {
		event, err := s.firstEvent(ctx, run)
		started := event.GetWorkflowExecutionStartedEventAttributes()
		parent := started.GetParentWorkflowExecution()
		if err != nil || parent == nil {
			return Child{}, err
		}
		if parent.GetWorkflowId() != ancestor {
			run = Run{parent.GetWorkflowId(), parent.GetRunId()}
			continue
		}
		first := started.GetFirstExecutionRunId()
		if first != run.ID {
			event, err = s.firstEvent(ctx, Run{run.Workflow, first})
		}
		return Child{first, event.GetEventTime().AsTime()}, err
	}
	return Child{}, nil
}

func (s Server) firstEvent(ctx context.Context, run Run) (event *historypb.HistoryEvent, err error) {
	for event, err = range s.history(ctx, run, allEvents, false) {
		break
	}
	return event, err
}
