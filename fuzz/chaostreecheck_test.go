package fuzz

import (
	"cmp"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// A treeCheck holds the tree's stream against the Histories of all its workflows.
type treeCheck struct {
	t        *testing.T
	client   client.Client
	replayer worker.WorkflowReplayer

	records []treeRecord
	// published has the index of each nonce, and written those of the records of the activity that it caused.
	published map[string]int
	written   map[string][]int
	// accounted are the indexes that some History explains.
	accounted map[int]bool
	// outcomes counts the chains by role and outcome.
	outcomes map[string]int
}

type treeRecord struct {
	streambed.Record
	value string
	// stands says that the fold ends with it.
	stands bool
}

func readChaosStream(t *testing.T, streams *provider.Provider, store chaosStore, id string) (records []treeRecord) {
	info, err := streams.Workflow(id).Describe(t.Context())
	require.NoError(t, err)
	require.Equal(t, streambed.Completed, info.Closed, id)
	require.Empty(t, info.Stages, id)
	for page, err := range store.Follow(t.Context(), streambed.ReadRequest{Stream: info.ID}) {
		require.NoError(t, err, id)
		for _, r := range page.Records {
			record := treeRecord{Record: r, stands: r.Kind == streambed.Data}
			if record.stands {
				require.NoError(t, json.Unmarshal(r.Body, &record.value))
			}
			for i := 0; r.Kind == streambed.Superseded && i < len(records); i++ {
				records[i].stands = records[i].stands && (records[i].Producer != r.Producer || records[i].Offset < r.From)
			}
			records = append(records, record)
		}
	}
	return records
}

// checkChaosTree takes the first runs of the root and the follower.
func checkChaosTree(t *testing.T, c client.Client, streams *provider.Provider, store chaosStore, root, follower string) {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{streams}, DisableDeadlockDetection: true})
	require.NoError(t, err)
	replayer.RegisterWorkflowWithOptions(chaosAgent, workflow.RegisterOptions{Name: "agent"})
	replayer.RegisterWorkflowWithOptions(chaosFollower, workflow.RegisterOptions{Name: "follower"})
	check := &treeCheck{
		t: t, client: c, replayer: replayer, records: readChaosStream(t, streams, store, chaosTreeID),
		published: map[string]int{}, written: map[string][]int{}, accounted: map[int]bool{}, outcomes: map[string]int{},
	}
	var notes []string
	for i, r := range check.records {
		if r.Topic == chaosTokenTopic.Name() && r.Kind == streambed.Data {
			cause, _, _ := strings.Cut(r.value, " ")
			check.written[cause] = append(check.written[cause], i)
			continue
		}
		notes = append(notes, chaosLine(r.Workflow(), r.Kind, r.Offset, r.value))
		if r.Kind == streambed.Data {
			require.NotContains(t, check.published, r.value, "a publish landed twice")
			check.published[r.value] = i
		}
	}
	check.chain(chaosTreeID, root, -1, true)
	for i, r := range check.records {
		require.True(t, check.accounted[i] || r.Kind.IsNotice(), "no History explains %+v", r)
	}

	var followed []string
	for _, r := range readChaosStream(t, streams, store, chaosFollowerID) {
		followed = append(followed, r.value)
	}
	require.Equal(t, notes, followed, "the follower read each record and notice once, in order")
	for follower != "" {
		follower, _ = endOfRun(check.replayed(chaosFollowerID, follower))
	}
	t.Logf("the tree has %d records and notices, from %v", len(check.records), check.outcomes)
}

// replayed returns a run's History, once it has replayed.
func (c *treeCheck) replayed(id, run string) []*historypb.HistoryEvent {
	history, err := (&chaosChain{client: c.client, id: id}).history(c.t.Context(), run)
	require.NoError(c.t, err)
	require.NoError(c.t, c.replayer.ReplayWorkflowHistory(chaosSilent, &historypb.History{Events: history.events}), "run %s of %s", run, id)
	return history.events
}

func endOfRun(events []*historypb.HistoryEvent) (next string, _ streambed.Outcome) {
	last := events[len(events)-1]
	if failed := last.GetWorkflowExecutionFailedEventAttributes(); failed != nil {
		return failed.GetNewExecutionRunId(), streambed.Failed
	} else if last.GetWorkflowExecutionCanceledEventAttributes() != nil {
		return "", streambed.Canceled
	}
	return last.GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId(), streambed.Completed
}

// chain checks a workflow and its descendants, whose records must all follow an index. It returns the index of their last.
func (c *treeCheck) chain(id, run string, after int, kept bool) (last int) {
	var role chaosRole
	var outcome streambed.Outcome
	var events []*historypb.HistoryEvent
	for last = after; run != ""; {
		events = c.replayed(id, run)
		role = cmp.Or(role, *decodeFirst[chaosRole](events[0].GetWorkflowExecutionStartedEventAttributes().GetInput()))
		run, outcome = endOfRun(events)
		last = c.run(id, events, last, kept && (outcome != streambed.Failed || run == ""))
	}
	c.outcomes[string(role)+" "+string(outcome)]++
	expected := map[chaosRole]streambed.Outcome{roleFails: streambed.Failed, roleCanceled: streambed.Canceled}
	require.Equal(c.t, cmp.Or(expected[role], streambed.Completed), outcome, "%s ended with %v", id, events[len(events)-1])

	var marks []string
	for i, r := range c.records {
		if r.Kind == streambed.Aborted && r.Workflow() == id && strings.Contains(r.Producer, "/tasks") {
			require.Greater(c.t, i, last, "%s has a record after its Aborted notice", id)
			marks, last = append(marks, string(r.Outcome())), i
		}
	}
	require.Equal(c.t, string(expected[role]), strings.Join(marks, " "), "the Aborted notices of %s", id)
	return last
}

// run is chain for one run. Each publish must follow all that the run had heard of by then.
func (c *treeCheck) run(id string, events []*historypb.HistoryEvent, last int, kept bool) int {
	var cause string
	var result *chaosResult
	canceled, ends := false, map[string]int{}
	for _, event := range events {
		if marker := event.GetMarkerRecordedEventAttributes(); marker.GetMarkerName() == "SideEffect" {
			nonce := *decodeFirst[string](marker.GetDetails()["data"])
			require.Contains(c.t, c.published, nonce, "%s has lost a publish", id)
			c.account(id, c.published[nonce], last, kept)
			cause, last = cmp.Or(cause, nonce), c.published[nonce]
		} else if e := event.GetChildWorkflowExecutionStartedEventAttributes(); e != nil {
			child := e.GetWorkflowExecution()
			ends[child.GetWorkflowId()] = c.chain(child.GetWorkflowId(), child.GetRunId(), c.published[cause], kept)
		} else if child := cmp.Or(
			event.GetChildWorkflowExecutionCompletedEventAttributes().GetWorkflowExecution(),
			event.GetChildWorkflowExecutionFailedEventAttributes().GetWorkflowExecution(),
			event.GetChildWorkflowExecutionCanceledEventAttributes().GetWorkflowExecution(),
		); child != nil {
			last = max(last, ends[child.GetWorkflowId()])
		} else if e := event.GetActivityTaskCompletedEventAttributes(); e != nil {
			result = decodeFirst[chaosResult](e.GetResult())
		} else if event.GetActivityTaskCancelRequestedEventAttributes() != nil {
			canceled = true
		}
	}
	var standing []string
	for _, i := range c.written[cause] {
		r := &c.records[i]
		require.Less(c.t, i, last, "the activity of %s wrote after its workflow had moved on", id)
		// History does not say which attempt of a cancelled activity was the last.
		c.account(id, i, c.published[cause], kept && ((canceled && r.stands) || (!canceled && r.Attempt == result.Attempt)))
		if r.stands {
			require.Equal(c.t, chaosToken(cause, r.Attempt, int64(len(standing))), r.value, "an attempt's records land once and in order")
			standing = append(standing, r.value)
		}
	}
	if kept && !canceled {
		require.Len(c.t, standing, chaosTokens, "the result of the activity of %s came without all its records", id)
	}
	return last
}

// account checks the record at an index, which is a workflow's and follows another.
func (c *treeCheck) account(id string, at, after int, stands bool) {
	r := &c.records[at]
	require.Greater(c.t, at, after, "%+v comes before its cause", r)
	require.Equal(c.t, id, cmp.Or(r.Workflow(), chaosTreeID), "%+v", r)
	require.Equal(c.t, stands, r.stands, "whether the fold has %+v", r)
	c.accounted[at] = true
}
