package fuzz

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

type chaosTotals struct {
	Histories, AcceptedTasks, FailedTasks, Records, Superseded, SeenLive int
}

// checkChaos holds each stream against its Histories, and against what live readers were shown.
func checkChaos(t *testing.T, c client.Client, streams *provider.Provider, store chaosStore, firstRuns map[string]string, seen map[string]bool) (totals chaosTotals) {
	totals.SeenLive = len(seen)
	for id, first := range firstRuns {
		info, err := streams.Workflow(id).Describe(t.Context())
		require.NoError(t, err)
		require.Equal(t, streambed.Completed, info.Closed)
		require.Empty(t, info.Stages)
		// Reclaim runs first, so that the replays have only their pins to go by.
		require.NoError(t, store.Tidy(t.Context()))
		trace := replayChaos(t, c, streams, id, first, &totals)
		require.Equal(t, trace.truncated, info.Base, id)

		var records []streambed.Record
		// Between them the runs have pinned the whole log.
		for page, err := range store.Follow(t.Context(), streambed.ReadRequest{Stream: info.ID, Start: streambed.At(0), Pinned: true}) {
			require.NoError(t, err, id)
			records = append(records, page.Records...)
		}
		checkChaosRecords(t, id, records, trace, seen, &totals)
	}
	require.Empty(t, seen, "readers were shown records that the streams do not hold")
	require.Positive(t, totals.SeenLive)
	return totals
}

// replayChaos replays a chain's Histories, and returns what their accepted tasks did.
func replayChaos(t *testing.T, c client.Client, streams *provider.Provider, id, run string, totals *chaosTotals) *chaosTrace {
	trace := new(chaosTrace)
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{streams}, DisableDeadlockDetection: true})
	require.NoError(t, err)
	replayer.RegisterWorkflowWithOptions(chaosWorkflow(func() *chaosTrace { return trace }), workflow.RegisterOptions{Name: "chaos"})
	for ; run != ""; totals.Histories++ {
		history, next := new(historypb.History), ""
		for events := c.GetWorkflowHistory(t.Context(), id, run, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			require.NoError(t, err)
			history.Events, next = append(history.Events, event), event.GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId()
			if failed := event.GetWorkflowTaskFailedEventAttributes(); failed != nil || event.GetWorkflowTaskTimedOutEventAttributes() != nil {
				totals.FailedTasks++
				require.NotContains(t, []string{"GoSDK"}, failed.GetFailure().GetSource(), "the workflow's own code failed a task: %v", failed)
			} else if event.GetWorkflowTaskCompletedEventAttributes() != nil {
				totals.AcceptedTasks++
			}
		}
		require.NoError(t, replayer.ReplayWorkflowHistory(chaosSilent, history), "run %s of %s", run, id)
		run = next
	}
	return trace
}

func checkChaosRecords(t *testing.T, id string, records []streambed.Record, trace *chaosTrace, seen map[string]bool, totals *chaosTotals) {
	var published []string
	var end int64
	causes, newest, written := map[string]bool{}, map[string]int64{}, map[chaosResult]int64{}
	for _, r := range records {
		var value string
		if r.Kind == streambed.Data {
			require.NoError(t, json.Unmarshal(r.Body, &value))
		}
		delete(seen, chaosLine(id, r.Kind, r.Offset, value))
		require.Equal(t, end, r.Offset, "%s: offsets are dense", id)
		if r.Kind == streambed.Superseded {
			require.Greater(t, r.Attempt, newest[r.Producer], "%s: one notice for each newer attempt", id)
			newest[r.Producer] = r.Attempt
			totals.Superseded++
			continue
		}
		if end++; r.Producer == "" {
			published, causes[value] = append(published, value), true
			continue
		}
		if newest[r.Producer] == 0 {
			newest[r.Producer] = r.Attempt
		}
		attempt := chaosResult{r.Producer, r.Attempt}
		cause, _, _ := strings.Cut(value, " ")
		require.Equal(t, newest[r.Producer], r.Attempt, "%s: offset %d comes with no notice, or from a stale attempt", id, r.Offset)
		require.Equal(t, chaosToken(cause, r.Attempt, written[attempt]), value, "%s: an attempt's records land once and in order", id)
		require.True(t, causes[cause], "%s: offset %d comes before the task that scheduled its activity", id, r.Offset)
		written[attempt]++
	}
	require.Equal(t, trace.published, published, "%s holds other than its accepted tasks' records", id)
	for _, result := range trace.results {
		require.EqualValues(t, chaosTokens, written[result], "%s: an activity's result came without all its records", id)
	}
	totals.Records += int(end)
}
