package sdkhooks_test

import (
	"context"
	"crypto/rand"
	"log"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"

	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

const workflowType = "test"

// smallPages make every History of a few tasks a paged one.
var smallPages = []string{"limit.historyMaxPageSize=2", "frontend.historyMaxPageSize=2", "matching.historyMaxPageSize=2"}

var (
	server *devserver.Server
	quiet  = sdklog.NewStructuredLogger(slog.New(slog.DiscardHandler))
)

func TestMain(m *testing.M) {
	var err error
	if server, err = devserver.Start(context.Background(), os.Stderr, append(smallPages, "system.enableEagerWorkflowStart=true")...); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := server.Stop(); err != nil {
		log.Fatal(err)
	}
}

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// A journal collects values from any goroutine.
type journal[T any] struct {
	mu     sync.Mutex
	values []T
}

func (j *journal[T]) add(value T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.values = append(j.values, value)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.values)
}

func (j *journal[T]) await(t *testing.T, count int) []T {
	t.Helper()
	require.Eventually(t, func() bool { return len(j.all()) >= count }, time.Minute, 5*time.Millisecond)
	return j.all()
}

type sendFunc func(*sdkhooks.Completion) (*sdkhooks.Completed, error)

// A rig runs one workflow on a worker whose gRPC interceptor is where the provider's would be. Only workflow is required.
type rig struct {
	workflow func(workflow.Context) error
	options  worker.Options
	start    client.StartWorkflowOptions
	server   *devserver.Server
	// arrive sees each task and query before the SDK does, and page each page of History that the worker fetches.
	arrive func(*sdkhooks.WorkflowTask)
	page   func(*workflowservice.GetWorkflowExecutionHistoryResponse)
	// complete is around each completion.
	complete func(*sdkhooks.Completion, sendFunc) error

	t   *testing.T
	ctx context.Context
	// client has no interceptor.
	client client.Client
	run    client.WorkflowRun
	// answers are the server's, to the completions.
	answers journal[*sdkhooks.Completed]
}

func dial(t *testing.T, s *devserver.Server, interceptors ...grpc.UnaryClientInterceptor) client.Client {
	options := s.ClientOptions()
	options.Logger = quiet
	options.ConnectionOptions.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(interceptors...)}
	c, err := client.Dial(options)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func (r *rig) begin(t *testing.T) *rig {
	if r.server == nil {
		r.server = server
	}
	r.t, r.ctx, r.client = t, testContext(t), dial(t, r.server)
	r.start.ID = rand.Text()
	r.start.TaskQueue = r.start.ID
	if r.options.DeadlockDetectionTimeout == 0 {
		r.options.DeadlockDetectionTimeout = time.Minute
	}
	intercepted := dial(t, r.server, r.intercept)
	w := worker.New(intercepted, r.start.TaskQueue, r.options)
	w.RegisterWorkflowWithOptions(r.workflow, workflow.RegisterOptions{Name: workflowType})
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)
	run, err := intercepted.ExecuteWorkflow(r.ctx, r.start, workflowType)
	require.NoError(t, err)
	r.run = r.client.GetWorkflow(r.ctx, run.GetID(), run.GetRunID())
	return r
}

func (r *rig) intercept(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	call := func(req any) error {
		if err := invoke(ctx, method, req, reply, conn, opts...); err != nil {
			return err
		}
		if task := sdkhooks.TaskIn(reply); task != nil && r.arrive != nil {
			r.arrive(task)
		}
		if page, ok := reply.(*workflowservice.GetWorkflowExecutionHistoryResponse); ok && r.page != nil {
			r.page(page)
		}
		return nil
	}
	completion, ok := req.(*sdkhooks.Completion)
	if !ok {
		return call(req)
	}
	send := func(req *sdkhooks.Completion) (*sdkhooks.Completed, error) {
		err := call(req)
		if err == nil {
			r.answers.add(reply.(*sdkhooks.Completed))
		}
		return reply.(*sdkhooks.Completed), err
	}
	if r.complete != nil {
		return r.complete(completion, send)
	}
	_, err := send(completion)
	return err
}

// stepAfter sends the signal that [awaitStep] waits for, once so many tasks have completed.
func (r *rig) stepAfter(tasks int) {
	r.t.Helper()
	r.answers.await(r.t, tasks)
	require.NoError(r.t, r.client.SignalWorkflow(r.ctx, r.run.GetID(), "", "step", nil))
}

func awaitStep(ctx workflow.Context) { workflow.GetSignalChannel(ctx, "step").Receive(ctx, nil) }

// update returns the outcome of an update, whose name is also its id.
func (r *rig) update(name string) error {
	handle, err := r.client.UpdateWorkflow(r.ctx, client.UpdateWorkflowOptions{
		WorkflowID: r.run.GetID(), UpdateID: name, UpdateName: name, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err != nil {
		return err
	}
	return handle.Get(r.ctx, nil)
}

func (r *rig) finish() {
	r.t.Helper()
	require.NoError(r.t, r.run.Get(r.ctx, nil))
}

func (r *rig) history() *historypb.History {
	history := new(historypb.History)
	for events := r.client.GetWorkflowHistory(r.ctx, r.run.GetID(), r.run.GetRunID(), false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(r.t, err)
		history.Events = append(history.Events, event)
	}
	return history
}

// completedTasks returns the ids of the events that started the tasks which completed.
func (r *rig) completedTasks() (started []int64) {
	for _, event := range r.history().GetEvents() {
		if completed := event.GetWorkflowTaskCompletedEventAttributes(); completed != nil {
			started = append(started, completed.GetStartedEventId())
		}
	}
	return started
}

// taskFailures returns the messages of the tasks that failed.
func (r *rig) taskFailures() (messages []string) {
	for _, event := range r.history().GetEvents() {
		if failed := event.GetWorkflowTaskFailedEventAttributes(); failed != nil {
			messages = append(messages, failed.GetFailure().GetMessage())
		}
	}
	return messages
}

func (r *rig) replay(history *historypb.History, plugins ...worker.Plugin) {
	r.t.Helper()
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{
		Interceptors: r.options.Interceptors, Plugins: plugins, DisableDeadlockDetection: true,
	})
	require.NoError(r.t, err)
	replayer.RegisterWorkflowWithOptions(r.workflow, workflow.RegisterOptions{Name: workflowType})
	require.NoError(r.t, replayer.ReplayWorkflowHistory(quiet, history))
}

// intercepting returns the options of a worker that puts an interceptor around each instance.
func intercepting(wrap func(interceptor.WorkflowInboundInterceptorBase) interceptor.WorkflowInboundInterceptor) worker.Options {
	return worker.Options{Interceptors: []interceptor.WorkerInterceptor{&wrapper{wrap: wrap}}}
}

type wrapper struct {
	interceptor.WorkerInterceptorBase
	wrap func(interceptor.WorkflowInboundInterceptorBase) interceptor.WorkflowInboundInterceptor
}

func (w *wrapper) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return w.wrap(interceptor.WorkflowInboundInterceptorBase{Next: next})
}

func taskID(ctx workflow.Context) int64 { return sdkhooks.TaskID(workflow.GetInfo(ctx)) }
