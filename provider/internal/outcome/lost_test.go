package outcome_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// timed returns a History in which event n is at the time 100n. Tasks has the stage of each completed task, by the id of that event.
func timed(length int64, tasks map[int64]string) temporal.Events {
	var events []*historypb.HistoryEvent
	for id := int64(1); id <= length; id++ {
		event := &historypb.HistoryEvent{EventId: id, EventTime: timestamppb.New(time.UnixMicro(100 * id))}
		if task, completed := tasks[id]; completed {
			event.Attributes = &historypb.HistoryEvent_WorkflowTaskCompletedEventAttributes{
				WorkflowTaskCompletedEventAttributes: &historypb.WorkflowTaskCompletedEventAttributes{
					StartedEventId: id - 1, Identity: temporal.Stamp{Store: "store", Task: task}.Onto("worker"),
				},
			}
		}
		events = append(events, event)
	}
	return func(yield func(*historypb.HistoryEvent, error) bool) {
		for _, event := range slices.Backward(events) {
			if !yield(event, nil) {
				return
			}
		}
	}
}

func TestOnlyWhatHistoryLacksIsLost(t *testing.T) {
	history := timed(14, map[int64]string{4: "a", 8: "b", 12: ""})
	for name, test := range map[string]struct {
		progress streambed.Progress
		lost     bool
	}{
		"nothing":                        {streambed.Progress{}, false},
		"the last staged task":           {streambed.Progress{Task: "b", Started: 7}, false},
		"an earlier task":                {streambed.Progress{Task: "a", Started: 3}, false},
		"another task at its event":      {streambed.Progress{Task: "x", Started: 7}, true},
		"a task with no effects there":   {streambed.Progress{Task: "x", Started: 11}, true},
		"no task there":                  {streambed.Progress{Task: "x", Started: 9}, true},
		"a task past the end":            {streambed.Progress{Task: "x", Started: 14}, true},
		"an event":                       {streambed.Progress{Event: 900}, false},
		"an event before the task":       {streambed.Progress{Task: "b", Started: 7, Event: 500}, false},
		"a lost event after the task":    {streambed.Progress{Task: "b", Started: 7, Event: 950}, true},
		"a lost event past the end":      {streambed.Progress{Event: 2000}, true},
		"a lost task after an old event": {streambed.Progress{Task: "x", Started: 14, Event: 1300}, true},
	} {
		test.progress.Run = "run"
		lacks, err := outcome.Lacks(history, test.progress, 100)
		require.NoError(t, err)
		require.Equal(t, test.lost, lacks, name)
		survivor, err := outcome.Survive("run", history, test.progress)
		require.NoError(t, err)
		require.Equal(t, test.lost, survivor.LostTasks || survivor.LostEvent, name)
		require.Equal(t, "b", survivor.Kept.Task)
	}
}

func TestARunThatLostEveryTaskKeepsTheWorkOfEarlierRuns(t *testing.T) {
	survivor, err := outcome.Survive("run", timed(2, nil), streambed.Progress{Run: "later", Changed: 900})
	require.NoError(t, err)
	require.Equal(t, []protocol.Verdict{{Producer: "run/1", Void: true}, {Producer: "run/local", Void: true, Undo: true}, {Producer: "later/1", Void: true}},
		survivor.Verdicts([]protocol.Work{
			{Producer: "earlier/1", Run: "earlier", Scheduled: 50},
			{Producer: "earlier/local", Run: "earlier", Scheduled: 50, Local: true},
			{Producer: "run/1", Run: "run", Scheduled: 500},
			{Producer: "run/local", Run: "run", Scheduled: 600, Local: true},
			{Producer: "later/1", Run: "later", Scheduled: 800},
		}))
}
