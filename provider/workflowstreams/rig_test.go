package workflowstreams_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/workflowstreams"
)

const (
	prefix   = "__temporal_workflow_stream_"
	patience = 3 * time.Minute
)

var silent = log.NewStructuredLogger(slog.New(slog.DiscardHandler))

// A rig is a worker whose one workflow is "host", and a client of the protocol for the workflow whose id is the queue.
type rig struct {
	t       *testing.T
	ctx     context.Context
	id      string
	store   protocol.Store
	streams *provider.Provider
	client  client.Client
	wf      func(workflow.Context, input) error
}

func newRig(t *testing.T, wf func(workflow.Context, input) error) *rig {
	t.Parallel()
	return newLoneRig(t, wf)
}

// newLoneRig is for a test so heavy that the others' subscribers could outstay their grace.
func newLoneRig(t *testing.T, wf func(workflow.Context, input) error) *rig {
	return newRigWith(t, wf, sealed())
}

func newRigWith(t *testing.T, wf func(workflow.Context, input) error, dc converter.DataConverter) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	store, err := engine.Open(t.TempDir(), engine.Options{})
	require.NoError(t, err)
	r := &rig{t: t, ctx: ctx, id: rand.Text(), store: store, streams: provider.New(store), wf: wf}
	options := temporalServer.ClientOptions(r.streams)
	options.DataConverter, options.Logger = dc, silent
	r.client, err = client.Dial(options)
	require.NoError(t, err)
	w := worker.New(r.client, r.id, worker.Options{LocalActivityWorkerOnly: true})
	w.RegisterWorkflowWithOptions(wf, workflow.RegisterOptions{Name: "host"})
	require.NoError(t, w.Start())
	t.Cleanup(func() {
		cancel()
		w.Stop()
		r.client.Close()
		require.NoError(t, r.streams.Close())
		require.NoError(t, store.Close())
	})
	return r
}

func (r *rig) start(in any) client.WorkflowRun {
	run, err := r.client.ExecuteWorkflow(r.ctx, client.StartWorkflowOptions{ID: r.id, TaskQueue: r.id, WorkflowTaskTimeout: time.Minute}, "host", in)
	require.NoError(r.t, err)
	return run
}

func (r *rig) signal(name string, arg any) {
	require.NoError(r.t, r.client.SignalWorkflow(r.ctx, r.id, "", name, arg))
}

func (r *rig) do(c command) { r.signal("do", c) }

// continueAsNew returns the run that it ended, once there is another.
func (r *rig) continueAsNew() string {
	run := r.client.GetWorkflow(r.ctx, r.id, "")
	id := run.GetRunID()
	r.do(command{Continue: true})
	require.True(r.t, workflow.IsContinueAsNewError(run.GetWithOptions(r.ctx, nil, client.WorkflowRunGetOptions{DisableFollowingRuns: true})))
	return id
}

// items makes one of each word, which is topic:value.
func items(words ...string) (list []workflowstreams.Item) {
	for _, word := range words {
		topic, value, _ := strings.Cut(word, ":")
		payload, _ := converter.GetDefaultDataConverter().ToPayload(value) // A string always encodes.
		data, _ := proto.Marshal(payload)
		list = append(list, workflowstreams.Item{Topic: topic, Data: base64.StdEncoding.EncodeToString(data)})
	}
	return list
}

type object = map[string]any

func (r *rig) publish(publisher string, sequence int, words ...string) {
	r.signal(prefix+"publish", object{"items": items(words...), "publisher_id": publisher, "sequence": sequence})
}

type page struct {
	Items []struct {
		Topic  string `json:"topic"`
		Data   []byte `json:"data"`
		Offset int64  `json:"offset"`
	} `json:"items"`
	Next int64 `json:"next_offset"`
	More bool  `json:"more_ready"`
}

// shown is offset=topic:value for each item, less any padding. It uses no codec.
func (r *rig) shown(p page) (words []string) {
	require.NotNil(r.t, p.Items)
	for _, item := range p.Items {
		var value string
		payload := new(commonpb.Payload)
		require.NoError(r.t, proto.Unmarshal(item.Data, payload))
		require.NoError(r.t, converter.GetDefaultDataConverter().FromPayload(payload, &value))
		words = append(words, fmt.Sprintf("%d=%s:%s", item.Offset, item.Topic, strings.TrimRight(value, ".")))
	}
	return words
}

// park starts a poll, and returns the wait for its answer.
func (r *rig) park(from int64, topics ...string) func() (page, error) {
	handle, err := r.client.UpdateWorkflow(r.ctx, client.UpdateWorkflowOptions{
		WorkflowID: r.id, UpdateName: prefix + "poll", Args: []any{object{"topics": topics, "from_offset": from}}, WaitForStage: client.WorkflowUpdateStageAccepted,
	})
	require.NoError(r.t, err)
	return func() (p page, err error) {
		err = handle.Get(r.ctx, &p)
		return p, err
	}
}

func (r *rig) answer(wait func() (page, error)) page {
	r.t.Helper()
	p, err := wait()
	require.NoError(r.t, err)
	return p
}

func (r *rig) refusal(wait func() (page, error)) *temporal.ApplicationError {
	r.t.Helper()
	var refusal *temporal.ApplicationError
	_, err := wait()
	require.ErrorAs(r.t, err, &refusal)
	return refusal
}

// subscribe polls from one offset until it has passed another.
func (r *rig) subscribe(from, to int64, topics ...string) (words []string) {
	r.t.Helper()
	for from < to {
		p := r.answer(r.park(from, topics...))
		words, from = append(words, r.shown(p)...), p.Next
	}
	return words
}

func (r *rig) query(name string, into any, args ...any) {
	value, err := r.client.QueryWorkflow(r.ctx, r.id, "", prefix+name, args...)
	require.NoError(r.t, err)
	require.NoError(r.t, value.Get(into))
}

func (r *rig) offset() (end int64) {
	r.query("offset", &end)
	return end
}

// stored is what Streambed's own readers see of a workflow that has closed, in the form of shown.
func (r *rig) stored(id string) (words []string) {
	for record, err := range r.streams.Workflow(id).Subscribe(r.ctx, streambed.Beginning()) {
		require.NoError(r.t, err)
		if record.Kind == streambed.Data {
			var value string
			require.NoError(r.t, record.Value.Get(&value))
			words = append(words, fmt.Sprintf("%d=%s:%s", record.Offset, record.Topic, strings.TrimRight(value, ".")))
		}
	}
	return words
}

// awaitEvent reads a run's History until an event has part in its text, or to its end.
func (r *rig) awaitEvent(runID, part string) (history *historypb.History, found bool) {
	history = new(historypb.History)
	for events := r.client.GetWorkflowHistory(r.ctx, r.id, runID, true, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); !found && events.HasNext(); {
		event, err := events.Next()
		require.NoError(r.t, err, "no event with %q", part)
		history.Events, found = append(history.Events, event), part != "" && strings.Contains(event.String(), part)
	}
	return history, found
}

// replays waits for each run to close, and replays it.
func (r *rig) replays(runIDs ...string) {
	for _, id := range runIDs {
		replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{DataConverter: sealed(), Plugins: []worker.Plugin{r.streams}})
		require.NoError(r.t, err)
		replayer.RegisterWorkflowWithOptions(r.wf, workflow.RegisterOptions{Name: "host"})
		history, _ := r.awaitEvent(id, "")
		require.NoError(r.t, replayer.ReplayWorkflowHistory(silent, history))
	}
}
