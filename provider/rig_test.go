package provider_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

var (
	tokens    = provider.NewTopic[string]("tokens")
	decisions = provider.NewTopic[string]("decisions")
)

const patience = 60 * time.Second

// A rig is one process's worth of wiring: a store, a provider, a client and its workers.
type rig struct {
	t       *testing.T
	ctx     context.Context
	dir     string
	queue   string
	store   testStore
	streams *provider.Provider
	client  client.Client
	workers []worker.Worker

	wrapStore func(protocol.Store) protocol.Store
	configure []func(*client.Options)
	options   worker.Options
	provider  []provider.Option
}

type option func(*rig)

func inDir(dir string) option     { return func(r *rig) { r.dir = dir } }
func onQueue(queue string) option { return func(r *rig) { r.queue = queue } }
func withStore(wrap func(protocol.Store) protocol.Store) option {
	return func(r *rig) { r.wrapStore = wrap }
}
func withWorker(options worker.Options) option       { return func(r *rig) { r.options = options } }
func withProvider(options ...provider.Option) option { return func(r *rig) { r.provider = options } }
func withClient(f func(*client.Options)) option {
	return func(r *rig) { r.configure = append(r.configure, f) }
}

type (
	completion    = workflowservice.RespondWorkflowTaskCompletedRequest
	signalRequest = workflowservice.SignalWorkflowExecutionRequest
	updateRequest = workflowservice.UpdateWorkflowExecutionRequest
)

// withNetwork stands between the provider and the server on every call with this request, such as a completion.
func withNetwork[Req any](f func(req Req, send func() error) error) option {
	return withClient(func(o *client.Options) {
		o.ConnectionOptions.DialOptions = append(o.ConnectionOptions.DialOptions, grpc.WithChainUnaryInterceptor(
			func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				send := func() error { return invoke(ctx, method, req, reply, conn, opts...) }
				if done, ok := req.(Req); ok {
					return f(done, send)
				}
				return send()
			}))
	})
}

var silent = log.NewStructuredLogger(slog.New(slog.DiscardHandler))

func newRig(t *testing.T, options ...option) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), patience*time.Duration(scaled(1, 30)))
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, dir: t.TempDir(), queue: rand.Text()}
	for _, option := range options {
		option(r)
	}
	if r.store = openStore(t, r.dir); r.wrapStore != nil {
		r.streams = provider.New(r.wrapStore(r.store), r.provider...)
	} else {
		r.streams = provider.New(r.store, r.provider...)
	}
	clientOptions := clientOptions(r.streams)
	for _, f := range r.configure {
		f(&clientOptions)
	}
	r.client = dial(t, clientOptions)
	t.Cleanup(r.close)
	return r
}

func clientOptions(plugins ...client.Plugin) client.Options {
	options := temporalServer.ClientOptions(plugins...)
	options.Logger = silent
	return options
}

func dial(t *testing.T, options client.Options) client.Client {
	c, err := client.Dial(options)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func (r *rig) stopWorkers() {
	for _, w := range r.workers {
		w.Stop()
	}
	r.workers = nil
}

func (r *rig) close() {
	r.stopWorkers()
	require.NoError(r.t, r.streams.Close())
	require.NoError(r.t, r.store.Close())
}

// serve starts a worker whose workflow is "wf" and whose activity, if any, is "act".
func (r *rig) serve(wf any, act ...any) *rig {
	r.workers = append(r.workers, serve(r.t, r.client, r.queue, r.options, wf, act...))
	return r
}

func serve(t *testing.T, c client.Client, queue string, options worker.Options, wf any, act ...any) worker.Worker {
	// A workflow whose worker has gone is soon offered to another.
	options.StickyScheduleToStartTimeout, options.DisableWorkflowWorker = time.Second, wf == nil
	options.LocalActivityWorkerOnly = len(act) == 0
	w := worker.New(c, queue, options)
	if wf != nil {
		w.RegisterWorkflowWithOptions(wf, workflow.RegisterOptions{Name: "wf"})
	}
	for _, a := range act {
		w.RegisterActivityWithOptions(a, activity.RegisterOptions{Name: "act"})
	}
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)
	return w
}

// start starts the workflow whose id is the rig's queue.
func (r *rig) start(args ...any) client.WorkflowRun {
	return r.startWith(client.StartWorkflowOptions{}, args...)
}

func (r *rig) startWith(options client.StartWorkflowOptions, args ...any) client.WorkflowRun {
	options.ID, options.TaskQueue = r.queue, r.queue
	run, err := r.client.ExecuteWorkflow(r.ctx, options, "wf", args...)
	require.NoError(r.t, err)
	return run
}

// startMany starts workflows whose ids begin with the rig's queue.
func (r *rig) startMany(n int, args ...any) []string {
	ids := numbered(r.queue, n)
	for _, id := range ids {
		_, err := r.client.ExecuteWorkflow(r.ctx, client.StartWorkflowOptions{ID: id, TaskQueue: r.queue}, "wf", args...)
		require.NoError(r.t, err)
	}
	return ids
}

func (r *rig) stream() provider.Stream { return r.streams.Workflow(r.queue) }

func (r *rig) signal(name string) {
	require.NoError(r.t, r.client.SignalWorkflow(r.ctx, r.queue, "", name, nil))
}

func (r *rig) producer(options streambed.ProducerOptions) *provider.Producer[string] {
	p, err := tokens.ProducerOn(r.ctx, r.stream(), options)
	require.NoError(r.t, err)
	return p
}

func (r *rig) append(values ...string) streambed.Cursor {
	cursor, err := r.producer(streambed.ProducerOptions{}).Append(r.ctx, values...)
	require.NoError(r.t, err)
	return cursor
}

func (r *rig) describe() streambed.Info {
	info, err := r.stream().Describe(r.ctx)
	require.NoError(r.t, err)
	return info
}

// all reads every topic until the stream ends.
func (r *rig) all(start streambed.Start) []string {
	r.t.Helper()
	return showAll(r.t, r.stream().Subscribe(r.ctx, start))
}

func showAll(t *testing.T, records iter.Seq2[provider.Record[converter.EncodedValue], error]) (shown []string) {
	t.Helper()
	for record, err := range records {
		require.NoError(t, err, "after %q", shown)
		typed := provider.Record[string]{Kind: record.Kind}
		if record.Value.HasValue() {
			require.NoError(t, record.Value.Get(&typed.Value))
		}
		shown = append(shown, show(typed))
	}
	return shown
}

func show(record provider.Record[string]) string {
	if record.Kind != streambed.Data {
		return "<" + record.Kind.String() + ">"
	}
	return record.Value
}

func collect[T any](t *testing.T, records iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for record, err := range records {
		require.NoError(t, err)
		all = append(all, record)
	}
	return all
}

func shown(records []provider.Record[string]) (all []string) {
	for _, record := range records {
		all = append(all, show(record))
	}
	return all
}

// first returns what a subscription yields first.
func first[T any](records iter.Seq2[T, error]) (record T, err error) {
	for record, err = range records {
		break
	}
	return record, err
}

func result[T any](r *rig, run client.WorkflowRun) (value T) {
	r.t.Helper()
	require.NoError(r.t, run.Get(r.ctx, &value))
	return value
}

func (r *rig) history(runID string) *historypb.History {
	history := new(historypb.History)
	for events := r.client.GetWorkflowHistory(r.ctx, r.queue, runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(r.t, err)
		history.Events = append(history.Events, event)
	}
	return history
}

func (r *rig) count(kind enumspb.EventType) (n int) {
	for _, event := range r.history("").GetEvents() {
		if event.GetEventType() == kind {
			n++
		}
	}
	return n
}

// awaitEvent waits for an event of the current run that is of this kind and whose text has part.
func (r *rig) awaitEvent(kind enumspb.EventType, part string) {
	r.t.Helper()
	for events := r.client.GetWorkflowHistory(r.ctx, r.queue, "", true, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(r.t, err, "no %s with %q", kind, part)
		if event.GetEventType() == kind && strings.Contains(event.String(), part) {
			return
		}
	}
	require.Fail(r.t, fmt.Sprintf("the run closed with no %s with %q", kind, part))
}

// awaitReader waits until the store knows of a reader in the workflow.
func (r *rig) awaitReader() {
	r.t.Helper()
	r.eventually(func() bool { return r.describe().Watcher != "" }, "the workflow opens a reader")
}

func (r *rig) awaitFailedTask(part string) {
	r.t.Helper()
	r.awaitEvent(enumspb.EVENT_TYPE_WORKFLOW_TASK_FAILED, part)
}

func (r *rig) eventually(condition func() bool, what string) {
	r.t.Helper()
	require.Eventually(r.t, condition, patience*time.Duration(scaled(1, 10)), 10*time.Millisecond, what)
}

func replay(t *testing.T, history *historypb.History, wf any, options worker.WorkflowReplayerOptions) error {
	replayer, err := worker.NewWorkflowReplayerWithOptions(options)
	require.NoError(t, err)
	replayer.RegisterWorkflowWithOptions(wf, workflow.RegisterOptions{Name: "wf"})
	return replayer.ReplayWorkflowHistory(silent, history)
}

func (r *rig) replay(runID string, wf any) error {
	return replay(r.t, r.history(runID), wf, worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{r.streams}})
}

// act starts the activity "act", which is retried at once.
func act(ctx workflow.Context, args ...any) workflow.Future {
	options := workflow.GetActivityOptions(ctx)
	options.StartToCloseTimeout = patience
	if options.RetryPolicy == nil {
		options.RetryPolicy = &temporal.RetryPolicy{InitialInterval: time.Millisecond, MaximumInterval: 100 * time.Millisecond}
	}
	return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), "act", args...)
}

// nextTask ends the current task with a command, and goes on in another.
func nextTask(ctx workflow.Context) { must(workflow.Sleep(ctx, time.Millisecond)) }

func awaitSignal(ctx workflow.Context, name string) {
	workflow.GetSignalChannel(ctx, name).Receive(ctx, nil)
}

// must fails the task on an error that the test does not expect.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

func numbered(prefix string, n int) (values []string) {
	for i := range n {
		values = append(values, fmt.Sprint(prefix, i))
	}
	return values
}

// sendAll is an activity.
func sendAll(ctx context.Context, values []string) error {
	p, err := tokens.Producer(ctx)
	for i := 0; i < len(values) && err == nil; i++ {
		err = p.Send(ctx, values[i])
	}
	return err
}

// idle is a workflow that leaves its stream to others.
func idle(ctx workflow.Context) error {
	awaitSignal(ctx, "stop")
	return nil
}
