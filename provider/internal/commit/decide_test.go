package commit

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	commandpb "go.temporal.io/api/command/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/temporal"
)

func TestEndingOf(t *testing.T) {
	const (
		complete = enumspb.COMMAND_TYPE_COMPLETE_WORKFLOW_EXECUTION
		fail     = enumspb.COMMAND_TYPE_FAIL_WORKFLOW_EXECUTION
	)
	for _, test := range []struct {
		last          enumspb.CommandType
		cron, retries bool
		want          ending
	}{
		{enumspb.COMMAND_TYPE_RECORD_MARKER, false, false, ending{}},
		{complete, false, true, ending{true, streambed.Completed}},
		{complete, true, false, ending{endsRun: true}},
		{fail, false, false, ending{true, streambed.Failed}},
		{fail, false, true, ending{endsRun: true}},
		{fail, true, false, ending{endsRun: true}},
		{enumspb.COMMAND_TYPE_CANCEL_WORKFLOW_EXECUTION, true, true, ending{true, streambed.Canceled}},
		{enumspb.COMMAND_TYPE_CONTINUE_AS_NEW_WORKFLOW_EXECUTION, false, false, ending{endsRun: true}},
	} {
		commands := []*commandpb.Command{{CommandType: enumspb.COMMAND_TYPE_START_TIMER}, {CommandType: test.last}}
		require.Equal(t, test.want, endingOf(commands, test.cron, test.retries), "%+v", test)
	}
}

func TestFollowOn(t *testing.T) {
	for f, want := range map[followOn]bool{
		{}:                                    false,
		{wanted: true}:                        true,
		{wanted: true, followedOn: true}:      false,
		{needed: true, followedOn: true}:      true,
		{discardable: true, followedOn: true}: true,
		{needed: true, endsRun: true}:         false,
	} {
		require.Equal(t, want, f.asks(), "%+v", f)
	}
}

// backward yields a History that is written as words, from event 1. A task's id follows "completed:" or "failed:".
func backward(words string) temporal.Events {
	kinds := map[string]enumspb.EventType{
		"scheduled": enumspb.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED, "started": enumspb.EVENT_TYPE_WORKFLOW_TASK_STARTED,
		"completed": enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, "failed": enumspb.EVENT_TYPE_WORKFLOW_TASK_FAILED,
		"signal": enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED, "terminated": enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED,
	}
	return func(yield func(*historypb.HistoryEvent, error) bool) {
		for i, word := range slices.Backward(strings.Fields(words)) {
			kind, task, _ := strings.Cut(word, ":")
			event := &historypb.HistoryEvent{EventId: int64(i + 1), EventType: kinds[kind]}
			identity := temporal.Stamp{Store: "store", Task: task}.Onto("worker")
			switch kind {
			case "completed":
				event.Attributes = &historypb.HistoryEvent_WorkflowTaskCompletedEventAttributes{
					WorkflowTaskCompletedEventAttributes: &historypb.WorkflowTaskCompletedEventAttributes{Identity: identity},
				}
			case "failed":
				event.Attributes = &historypb.HistoryEvent_WorkflowTaskFailedEventAttributes{
					WorkflowTaskFailedEventAttributes: &historypb.WorkflowTaskFailedEventAttributes{Identity: identity},
				}
			}
			if !yield(event, nil) {
				return
			}
		}
	}
}

func TestFateOf(t *testing.T) {
	for history, want := range map[string]fate{
		"signal scheduled started completed:ours":                             accepted,
		"signal scheduled started completed:ours scheduled started completed": accepted,
		"signal scheduled started completed:other":                            refused,
		"signal scheduled started completed":                                  refused,
		"signal scheduled started failed:ours":                                refused,
		"signal terminated":                                                   refused,
		"signal signal signal scheduled started completed:ours":               refused,
		"signal scheduled started":                                            undecided,
		"signal":                                                              undecided,
		"signal signal scheduled started":                                     undecided,
	} {
		got, err := fateOf(streambed.Task{ID: "ours", Started: 3}, backward(history))
		require.NoError(t, err)
		require.Equal(t, want, got, history)
	}
}
