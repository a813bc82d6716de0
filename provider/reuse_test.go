package provider_test

import (
	"bufio"
	"context"
	"iter"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// echoUntilBye is a workflow that publishes the word of each update.
func echoUntilBye(ctx workflow.Context) error {
	over := false
	must(workflow.SetUpdateHandler(ctx, "say", func(ctx workflow.Context, word string) error {
		over = word == "bye"
		return tokens.Publish(ctx, word)
	}))
	return workflow.Await(ctx, func() bool { return over && workflow.AllHandlersFinished(ctx) })
}

// sayWithStart sends each word by update-with-start, and returns the run that took the last.
func (r *rig) sayWithStart(words ...string) (runID string) {
	r.t.Helper()
	for _, word := range words {
		start := client.StartWorkflowOptions{ID: r.queue, TaskQueue: r.queue, WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING}
		update, err := r.client.UpdateWithStartWorkflow(r.ctx, client.UpdateWithStartWorkflowOptions{
			StartWorkflowOperation: r.client.NewWithStartWorkflowOperation(start, "wf"),
			UpdateOptions:          client.UpdateWorkflowOptions{WorkflowID: r.queue, UpdateName: "say", Args: []any{word}, WaitForStage: client.WorkflowUpdateStageCompleted},
		})
		require.NoError(r.t, err)
		require.NoError(r.t, update.Get(r.ctx, nil))
		runID = update.RunID()
	}
	return runID
}

// A reuseReader is a subscription that the test steps through.
type reuseReader struct {
	t    *testing.T
	next func() (provider.Record[string], error, bool)
}

func (r *rig) followReuse(stream provider.Stream, start streambed.Start) reuseReader {
	next, stop := iter.Pull2(tokens.Subscribe(r.ctx, stream.FollowReuse(), start))
	r.t.Cleanup(stop)
	return reuseReader{r.t, next}
}

// expect takes one record for each word. A notice of reuse is the outcome before it in brackets, with "lost" if it is a loss.
func (f reuseReader) expect(words ...string) (records []provider.Record[string]) {
	f.t.Helper()
	for _, want := range words {
		record, err, ok := f.next()
		require.True(f.t, ok, "the subscription ended before %s", want)
		require.NoError(f.t, err)
		got := show(record)
		if record.Kind == streambed.Reused && record.IsLoss() {
			got = "[" + string(record.Outcome) + "lost]"
		} else if record.Kind == streambed.Reused {
			got = "[" + string(record.Outcome) + "]"
		}
		require.Equal(f.t, want, got)
		records = append(records, record)
	}
	return records
}

func TestASubscriberFollowsAnIDThatUpdateWithStartReuses(t *testing.T) {
	t.Parallel()
	r := newRig(t, withCodec(sealing{})).serve(echoUntilBye)
	require.Empty(t, showAll(t, r.stream().FollowReuse().Snapshot(r.ctx, streambed.Beginning())))
	began := make(chan []provider.Record[string], 1)
	live := r.followReuse(r.stream(), streambed.Beginning())
	go func() {
		defer close(began)
		began <- live.expect("a", "bye", "[completed]", "b")
	}()
	r.sayWithStart("a", "bye")
	second := r.sayWithStart("b")
	seen := <-began
	require.Len(t, seen, 4)

	// Nobody sees this one close, and two more come and go while the reader is not looking.
	require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test"))
	r.sayWithStart("bye", "c", "bye", "d")
	seen = append(seen, live.expect("[terminated]", "bye", "[completed]", "c", "bye", "[completed]", "d")...)

	words := []string{"a", "bye", "[completed]", "b", "[terminated]", "bye", "[completed]", "c", "bye", "[completed]", "d"}
	for i, record := range seen[:len(seen)-1] {
		r.followReuse(r.stream(), streambed.After(record.Cursor)).expect(words[i+1:]...)
	}
	r.followReuse(r.stream().Run(second), streambed.Beginning()).expect(words[3:]...)
	r.followReuse(r.stream(), streambed.Last(5)).expect("d")
	require.Equal(t, []string{"a", "bye", "<reused>", "b", "<reused>", "bye", "<reused>", "c", "bye", "<reused>", "d"},
		showAll(t, r.stream().FollowReuse().Snapshot(r.ctx, streambed.Beginning())))

	_, err := first(tokens.Subscribe(r.ctx, r.stream(), streambed.After(seen[0].Cursor)))
	require.ErrorIs(t, err, streambed.ErrForeignCursor, "the default never drifts")
	_, err = first(tokens.Subscribe(r.ctx, r.streams.Workflow(r.queue+"-other").FollowReuse(), streambed.After(seen[0].Cursor)))
	require.ErrorIs(t, err, streambed.ErrForeignCursor)
	for _, stream := range []provider.Stream{r.stream().OnlyRun(second), r.streams.Standalone("s"), r.streams.Activity("a")} {
		_, err = first(tokens.Subscribe(r.ctx, stream.FollowReuse()))
		require.ErrorIs(t, err, streambed.ErrInvalid)
	}

	// A notice of one stream takes back nothing of another.
	undoing := provider.Record[string]{Kind: streambed.Superseded, Offset: 1, Cursor: seen[3].Cursor}
	require.True(t, undoing.Supersedes(seen[3]))
	require.False(t, undoing.Supersedes(seen[0]))
}

func TestASnapshotGoesPastAStreamWhoseWorkflowEndedUnseen(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(echoUntilBye)
	r.sayWithStart("a")
	require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test"))
	r.sayWithStart("b")
	require.Equal(t, []string{"a", "<reused>", "b"}, showAll(t, r.stream().FollowReuse().Snapshot(r.ctx, streambed.Beginning())))
}

// Looking at a workflow that has no stream makes one, which is then the id's newest in the store.
func TestALookAtAnOldWorkflowDoesNotHideTheNewest(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(echoUntilBye)
	idle, err := r.client.ExecuteWorkflow(r.ctx, client.StartWorkflowOptions{ID: r.queue, TaskQueue: r.queue}, "wf")
	require.NoError(t, err)
	require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test"))
	r.sayWithStart("a")
	require.Empty(t, showAll(t, r.stream().Run(idle.GetRunID()).Snapshot(r.ctx, streambed.Beginning())))
	require.Equal(t, []string{"a"}, showAll(t, r.stream().FollowReuse().Snapshot(r.ctx, streambed.Last(1))))
}

func TestASubscriberThatFollowsReuseIsToldOfDeletedStreams(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(echoUntilBye)
	r.sayWithStart("a", "bye")
	away := r.followReuse(r.stream(), streambed.Beginning()).expect("a", "bye")[1].Cursor
	r.sayWithStart("b", "bye")
	require.NoError(t, r.store.Delete(r.ctx, r.describe().ID))
	r.sayWithStart("c")
	back := r.followReuse(r.stream(), streambed.After(away))
	back.expect("[lost]", "c")

	// Its own stream goes as it reads.
	current := r.describe().ID
	require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test"))
	r.sayWithStart("d")
	require.NoError(t, r.store.Delete(r.ctx, current))
	back.expect("[lost]", "d")
}

func TestWaitingForTheNextWorkflowAsksTemporalNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(echoUntilBye)
	r.sayWithStart("bye")
	r.all(streambed.Beginning())
	var calls atomic.Int64
	reader := newRig(t, onQueue(r.queue), onStore(r.store), countDescribes(&calls))
	waiting, cancel := context.WithCancel(r.ctx)
	defer cancel()
	var before int64
	for record, err := range tokens.Subscribe(waiting, reader.stream().FollowReuse()) {
		if record.Value == "bye" {
			before = calls.Load()
			time.AfterFunc(2*time.Second, cancel)
			continue
		}
		require.ErrorIs(t, err, context.Canceled)
	}
	require.Error(t, waiting.Err(), "the subscription ended with the stream")
	// The provider's own look for rollbacks, as it starts, may fall in that time.
	require.LessOrEqual(t, calls.Load()-before, int64(2))

	ended := make(chan error, 1)
	go func() {
		_, err := first(tokens.Subscribe(r.ctx, reader.stream().FollowReuse(), streambed.End()))
		ended <- err
	}()
	require.NoError(t, reader.streams.Close())
	require.ErrorIs(t, <-ended, streambed.ErrStoreClosed)
}

func TestHTTPBesideAProviderFollowsReuse(t *testing.T) {
	t.Parallel()
	r := newRig(t, withCodec(sealing{})).serve(echoUntilBye)
	s, path := r.site(), "/v1/workflow/"+r.queue+"?reuse=follow"
	req, err := http.NewRequestWithContext(r.ctx, http.MethodGet, s.URL+path+"&offset=-1&live=sse", nil)
	require.NoError(t, err)
	events, err := s.Client().Do(req)
	require.NoError(t, err)
	defer func() { require.NoError(t, events.Body.Close()) }()

	r.sayWithStart("a", "bye", "b")
	require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test"))
	r.sayWithStart("c")
	want := []string{`"a"`, `"bye"`, `"reused"`, `"b"`, `"reused"`, `"c"`}
	for _, live := range []string{"", "&live=long-poll"} {
		var pages strings.Builder
		for offset := "-1"; !strings.Contains(pages.String(), `"value":"c"`); {
			header, rest := s.open(http.StatusOK, http.MethodGet, path+live+"&offset="+offset, "")
			pages.WriteString("data:" + rest() + "\n")
			offset = header.Get("Stream-Next-Offset")
			require.True(t, header.Get("Stream-Up-To-Date") == "" || strings.Contains(pages.String(), `"value":"c"`), "an accepted task is missing")
		}
		require.Equal(t, want, valuesIn(t, pages.String()))
		require.Contains(t, pages.String(), `"outcome":"terminated","lost":false`)
	}
	var sent []string
	for lines := bufio.NewScanner(events.Body); len(sent) < len(want) && lines.Scan(); {
		sent = append(sent, valuesIn(t, lines.Text())...)
	}
	require.Equal(t, want, sent)
}
