package provider_test

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/providertest"
)

// These tests cover what is particular to recording a read in its task's stamp.

func TestASelectorTakesAnActivitysRecordsBeforeItsResult(t *testing.T) {
	t.Parallel()
	// With no wake, all the records come in the task that brings the result.
	require.Equal(t, numbered("t", 20), runAndReplay(newRig(t, withoutWakes()), func(ctx workflow.Context) (got []string, _ error) {
		selector, done := workflow.NewSelector(ctx), false
		tokens.Reader(ctx).AddToSelector(ctx, selector, func(record provider.Record[string], _ error) { got = append(got, record.Value) })
		selector.AddFuture(act(ctx, 20), func(workflow.Future) { done = true })
		for !done {
			selector.Select(ctx)
		}
		return got, nil
	}, speak))
}

func TestATaskOpensMoreReadersThanItsStampHolds(t *testing.T) {
	t.Parallel()
	topics := numbered("topic ", 300)
	r := newRig(t)
	p := r.producer(streambed.ProducerOptions{})
	for _, name := range topics {
		other, err := provider.NewTopic[string](name).Alongside(p)
		require.NoError(t, err)
		require.NoError(t, other.Send(r.ctx, name))
	}
	require.NoError(t, p.Flush(r.ctx))
	got := runAndReplay(r, func(ctx workflow.Context) (got []string, _ error) {
		// The first half are opened before any is read, and the rest one at a time.
		for _, name := range topics[:150] {
			provider.NewTopic[string](name).Reader(ctx)
		}
		for _, name := range topics {
			got = append(got, take(ctx, provider.NewTopic[string](name).Reader(ctx), 1)...)
		}
		return got, nil
	})
	require.Equal(t, topics, got)
	require.Greater(t, r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED), 1)
}

func TestQueriesAndRejectedUpdatesMoveNothing(t *testing.T) {
	t.Parallel()
	wf := func(ctx workflow.Context) (ends []int64, _ error) {
		log := watch(ctx)
		must(workflow.SetQueryHandler(ctx, "end", func() ([]string, error) { return []string{fmt.Sprint(log.EndOffset())}, nil }))
		must(workflow.SetUpdateHandlerWithOptions(ctx, "refused", func(workflow.Context) error { return nil }, workflow.UpdateHandlerOptions{
			Validator: func(workflow.Context) error { return fmt.Errorf("at %d", log.EndOffset()) },
		}))
		for end := int64(0); end < 2; end = log.EndOffset() {
			must(workflow.Await(ctx, func() bool { return log.EndOffset() > end }))
			ends = append(ends, log.EndOffset())
		}
		return ends, nil
	}
	r := newRig(t, withoutWakes()).serve(wf)
	run := r.start()
	r.awaitReader()
	reject := func() {
		handle, err := r.client.UpdateWorkflow(r.ctx, client.UpdateWorkflowOptions{WorkflowID: r.queue, UpdateName: "refused", WaitForStage: client.WorkflowUpdateStageCompleted})
		require.NoError(t, err)
		require.Error(t, handle.Get(r.ctx, nil))
	}
	reject()
	require.Equal(t, 1, r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED), "a task that saw nothing new is discarded")
	r.append("a")
	answer, err := r.query("end")
	require.NoError(t, err)
	require.Equal(t, []string{"0"}, answer)
	// This task has the id of the discarded one, and must look again, and be kept.
	reject()
	r.eventually(func() bool { return r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED) == 3 }, "the task that moved is kept")
	r.append("b")
	r.signal("anything")
	require.Equal(t, []int64{1, 2}, result[[]int64](r, run))
	require.NoError(t, r.replay("", wf))
}

func TestAReplayFindsStampsInEveryPageOfHistory(t *testing.T) {
	t.Parallel()
	if !uncached(t) {
		return
	}
	sent := numbered("t", 4)
	var laterPages atomic.Int32
	r := newRig(t, withNetwork(func(req *workflowservice.GetWorkflowExecutionHistoryRequest, send func() error) error {
		if len(req.GetNextPageToken()) > 0 && !req.GetWaitNewEvent() {
			laterPages.Add(1)
		}
		return send()
	}))
	got := runAndReplay(r, func(ctx workflow.Context) (got []string, _ error) {
		for _, value := range sent {
			must(tokens.Publish(ctx, value))
			got = append(got, take(ctx, tokens.Reader(ctx), 1)...)
			// A page has at most 256 tasks, and a timer makes the worker replay them.
			for range 150 {
				must(watch(ctx).Flush(ctx))
			}
			nextTask(ctx)
		}
		return got, nil
	})
	require.Equal(t, sent, got)
	require.Greater(t, laterPages.Load(), int32(2), "the worker replayed from several pages")
}

func TestAResetRunAndItsOriginalReplayAtOnce(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	replayed := map[string]int{}
	wf := func(ctx workflow.Context) (int64, error) {
		err := workflow.Sleep(ctx, time.Millisecond)
		return watch(ctx).EndOffset(), err
	}
	r := newRig(t).serve(wf)
	r.append("a")
	run := r.start()
	require.EqualValues(t, 1, result[int64](r, run))
	r.stopWorkers()
	reset := r.reset(run.GetRunID(), 2)
	r.append("b")
	require.EqualValues(t, 2, result[int64](r.serve(wf), r.client.GetWorkflow(r.ctx, r.queue, reset)))
	// A replayer gives both the same run id.
	var both, replays sync.WaitGroup
	both.Add(2)
	for _, id := range []string{run.GetRunID(), reset} {
		history := r.history(id)
		replays.Go(func() {
			err := replay(t, history, func(ctx workflow.Context) (int64, error) {
				both.Done()
				both.Wait()
				end, err := wf(ctx)
				mu.Lock()
				defer mu.Unlock()
				replayed[id] = int(end)
				return end, err
			}, worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{r.streams}, DisableDeadlockDetection: true})
			if err != nil {
				t.Error(err)
			}
		})
	}
	replays.Wait()
	require.Equal(t, map[string]int{run.GetRunID(): 1, reset: 2}, replayed)
}

// tenancy is an interceptor that puts a value in the workflow's context.
type tenancy struct {
	interceptor.WorkerInterceptorBase
	interceptor.WorkflowInboundInterceptorBase
}

func (*tenancy) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &tenancy{WorkflowInboundInterceptorBase: interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

func (i *tenancy) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	return i.Next.ExecuteWorkflow(workflow.WithValue(ctx, tenantKey{}, "acme"), in)
}

func TestHooksRunInsideInterceptors(t *testing.T) {
	t.Parallel()
	r := newRig(t, withWorker(worker.Options{Interceptors: []interceptor.WorkerInterceptor{new(tenancy)}}), withProvider(provider.WithHooks(provider.Hooks{
		Start: func(ctx workflow.Context) { must(tokens.Publish(ctx, fmt.Sprint("start ", ctx.Value(tenantKey{})))) },
		Finish: func(ctx workflow.Context, _ error) {
			must(tokens.Publish(ctx, fmt.Sprint("finish ", ctx.Value(tenantKey{}))))
		},
	})))
	r.serve(careless).start()
	require.Equal(t, []string{"start acme", "kept", "finish acme"}, r.all(streambed.Beginning()))
}

// sealRequests is a codec that is installed as a gRPC interceptor.
func sealRequests(t *testing.T) option {
	sealer, err := converter.NewPayloadCodecGRPCClientInterceptor(converter.PayloadCodecGRPCClientInterceptorOptions{
		Codecs: []converter.PayloadCodec{converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true})},
	})
	require.NoError(t, err)
	return withClient(func(o *client.Options) {
		o.ConnectionOptions.DialOptions = append(o.ConnectionOptions.DialOptions, grpc.WithChainUnaryInterceptor(sealer))
	})
}

func TestAHistoryThatAnInterceptorEncodedIsExportedOrRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, sealRequests(t)).serve(func(ctx workflow.Context) ([]string, error) { return take(ctx, tokens.Reader(ctx), 1), nil })
	run := r.start()
	r.awaitReader()
	r.append("read")
	require.NoError(t, run.Get(r.ctx, nil))
	decoded := r.export(r.history("")).String()
	require.Contains(t, decoded, `"segments"`)
	require.Equal(t, decoded, r.export(r.apart().history("")).String(), "no codec touches a stamp")

	// In version 1 the positions were in signals, which such a codec does encode.
	file, err := os.Open("testdata/histories/until-1.history.json")
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	history, err := client.HistoryFromJSON(file, client.HistoryJSONOptions{})
	require.NoError(t, err)
	for _, event := range history.GetEvents() {
		if input := event.GetWorkflowExecutionSignaledEventAttributes().GetInput(); input != nil {
			input.Payloads, err = converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true}).Encode(input.GetPayloads())
			require.NoError(t, err)
		}
	}
	require.ErrorContains(t, r.streams.Export(r.ctx, io.Discard, history), `cannot be read, and has the encoding "binary/zlib"`)
	require.ErrorContains(t, replay(t, history, idle, worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{r.streams}}), "cannot be read")
}

func TestManyReadersInTheTestEnvironment(t *testing.T) {
	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
	streams, topics := providertest.New(t, env), numbered("topic ", 100)
	env.RegisterDelayedCallback(func() { providertest.Feed(streams, provider.NewTopic[string](topics[0]), "a") }, time.Minute)
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		for _, name := range topics {
			provider.NewTopic[string](name).Reader(ctx)
		}
		_, err := provider.NewTopic[string](topics[0]).Reader(ctx).Next(ctx)
		return err
	})
	require.NoError(t, env.GetWorkflowError())
}
