package tracetest

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web"
)

const tokensPerAttempt = 100

// generate appends its tokens one by one, and then fails once.
func generate(ctx context.Context) error {
	p, err := tokens.Producer(ctx)
	for i := 0; i < tokensPerAttempt && err == nil; i++ {
		err = errors.Join(p.Send(ctx, "token"), p.Flush(ctx))
	}
	if err == nil && activity.GetInfo(ctx).Attempt == 1 {
		return errors.New("the model hung up")
	}
	return err
}

func generating(ctx workflow.Context) error {
	options := workflow.ActivityOptions{StartToCloseTimeout: patience, RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond}}
	return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), generate).Get(ctx, nil)
}

func TestAnActivitysRecordLeadsToItsAttempt(t *testing.T) {
	r := newRig(t)
	run, traceID := r.start(generate, generating)
	require.NoError(t, run.Get(r.ctx, nil))
	records := r.records(r.streams.Workflow(r.id))
	require.Len(t, records, 2*tokensPerAttempt)
	for _, record := range []record{records[tokensPerAttempt-1], records[2*tokensPerAttempt-1]} {
		found := r.await(func(s span) bool {
			return s.tag("streambedProducer") == record.Producer && s.tag("streambedAttempt") == strconv.FormatInt(record.Attempt, 10)
		})
		require.Equal(t, traceID, found.SpanContext.TraceID())
		require.Equal(t, record.Cursor.Stream.String(), found.tag("streambedStreamID"))
		require.Equal(t, record.Offset-record.Sequence, found.offset("streambedFirstOffset"))
		attempt := r.parentOf(found)
		require.Equal(t, "RunActivity:generate", attempt.Name)
		require.Equal(t, record.Attempt == 1, attempt.Status.Code == codes.Error)
	}
	for _, s := range r.spans("Streambed:Append") {
		if s.offset("streambedFirstOffset")%tokensPerAttempt != 0 {
			require.GreaterOrEqual(t, s.took(), slow, "a later append has a span only if it was slow")
		}
	}
}

func publish(ctx workflow.Context, values ...string) (err error) {
	for _, value := range values {
		err = errors.Join(err, tokens.Publish(ctx, value))
	}
	return err
}

// chatting publishes "done" in the same task as the update's records.
func chatting(ctx workflow.Context) error {
	answered := false
	err := workflow.SetUpdateHandler(ctx, "ask", func(ctx workflow.Context) error {
		answered = true
		return publish(ctx, "an", "answer")
	})
	return errors.Join(publish(ctx, "hello", "there"), err, workflow.Await(ctx, func() bool { return answered }), publish(ctx, "done"))
}

func TestAPublishLeadsToTheTraceOfItsWorkflowOrItsUpdate(t *testing.T) {
	r := newRig(t)
	run, started := r.start(nil, chatting)
	r.await(func(s span) bool { return s.Name == "Streambed:Commit" })
	ctx, asked := r.request()
	_, err := r.client.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{WorkflowID: r.id, UpdateName: "ask", WaitForStage: client.WorkflowUpdateStageCompleted})
	require.NoError(t, errors.Join(err, run.Get(r.ctx, nil)))

	var traces []trace.TraceID
	var parents []string
	for _, record := range r.records(r.streams.Workflow(r.id)) {
		commit := r.commitOf(record)
		require.Equal(t, run.GetRunID(), commit.tag("temporalRunID"))
		traces, parents = append(traces, commit.SpanContext.TraceID()), append(parents, r.parentOf(commit).Name)
	}
	require.Equal(t, []trace.TraceID{started, started, asked, asked, started}, traces)
	require.Equal(t, []string{"RunWorkflow:chatting", "HandleUpdate:ask", "RunWorkflow:chatting"}, []string{parents[0], parents[2], parents[4]})
	require.Len(t, r.spans("Streambed:Commit"), 3)

	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{
		Plugins: []worker.Plugin{r.streams}, Interceptors: []interceptor.WorkerInterceptor{interceptor.NewTracingInterceptor(r.tracer)},
	})
	require.NoError(t, err)
	replayer.RegisterWorkflow(chatting)
	require.NoError(t, replayer.ReplayWorkflowExecution(r.ctx, r.client.WorkflowService(), silent, server.Namespace, workflow.Execution{ID: r.id, RunID: run.GetRunID()}))
	require.Len(t, r.spans("Streambed:Commit"), 3, "a replay makes none")
}

func researching(ctx workflow.Context) error { return publish(ctx, "found", "it") }

func delegating(ctx workflow.Context) error {
	return errors.Join(publish(ctx, "asking"), workflow.ExecuteChildWorkflow(provider.ShareStream(ctx), researching).Get(ctx, nil), publish(ctx, "thanks"))
}

func TestASubAgentsPublishLeadsToItsOwnSpan(t *testing.T) {
	r := newRig(t)
	run, traceID := r.start(nil, delegating, researching)
	require.NoError(t, run.Get(r.ctx, nil))
	var parents []string
	for _, record := range r.records(r.streams.Workflow(r.id)) {
		commit := r.commitOf(record)
		require.Equal(t, traceID, commit.SpanContext.TraceID())
		require.Equal(t, record.Producer == "", commit.tag("temporalWorkflowID") == r.id)
		parents = append(parents, strings.TrimPrefix(r.parentOf(commit).Name, "RunWorkflow:"))
	}
	require.Equal(t, []string{"delegating", "researching", "researching", "delegating"}, parents)
}

func TestASlowCommitAndARefusedOneShow(t *testing.T) {
	r := newRig(t)
	r.store.slow.Store(true)
	r.store.full.Store(true)
	run, traceID := r.start(nil, researching)
	require.NoError(t, run.Get(r.ctx, nil))

	commit := r.commitOf(r.records(r.streams.Workflow(r.id))[0])
	staging, err := time.ParseDuration(commit.tag("streambedStageDuration"))
	require.NoError(t, err)
	require.GreaterOrEqual(t, staging, delay)
	require.GreaterOrEqual(t, commit.took(), staging)
	require.Equal(t, codes.Unset, commit.Status.Code)

	refused := r.await(func(s span) bool { return s.Name == "Streambed:Commit" && s.Status.Code == codes.Error })
	require.Contains(t, refused.Status.Description, "bytes free")
	require.Equal(t, traceID, refused.SpanContext.TraceID())
	require.Empty(t, refused.tag("streambedFirstOffset"))
}

func TestAProducerOutsideTemporalIsInItsCallersTraces(t *testing.T) {
	r := newRig(t)
	stream := r.streams.Standalone("orders")
	one, first := r.request()
	_, err := tokens.ProducerOn(one, stream, streambed.ProducerOptions{})
	require.ErrorIs(t, err, streambed.ErrNotFound)
	require.Equal(t, codes.Error, r.spans("Streambed:OpenProducer")[0].Status.Code)

	require.NoError(t, stream.Create(r.ctx, streambed.Policy{}))
	p, err := tokens.ProducerOn(r.ctx, stream, streambed.ProducerOptions{})
	require.NoError(t, err)
	appendOne := func(ctx context.Context) error {
		_, err := p.Append(ctx, "a value")
		return err
	}
	at := func(offset int64) span {
		return r.await(func(s span) bool { return s.offset("streambedFirstOffset") == offset })
	}
	two, second := r.request()
	require.NoError(t, errors.Join(appendOne(one), appendOne(one), appendOne(two)))
	require.Equal(t, first, at(0).SpanContext.TraceID())
	require.Equal(t, second, at(2).SpanContext.TraceID())

	r.store.slow.Store(true)
	require.NoError(t, appendOne(two))
	require.GreaterOrEqual(t, at(3).took(), delay)
	require.Equal(t, second, at(3).SpanContext.TraceID())

	r.store.full.Store(true)
	require.Error(t, appendOne(two))
	refused := r.await(func(s span) bool { return s.Name == "Streambed:Append" && s.Status.Code == codes.Error })
	require.Equal(t, p.ID(), refused.tag("streambedProducer"))

	handler, err := r.streams.Handler(func(*http.Request, streambed.Name, web.Action) error { return nil }, web.Options{})
	require.NoError(t, err)
	defer handler.Close()
	three, third := r.request()
	post, answer := httptest.NewRequestWithContext(three, http.MethodPost, "/v1/stream/orders", strings.NewReader("[1,2]")), httptest.NewRecorder()
	post.Header.Set("Content-Type", "application/json")
	handler.ServeHTTP(answer, post)
	require.Equal(t, http.StatusNoContent, answer.Code, answer.Body.String())
	require.Equal(t, third, at(4).SpanContext.TraceID())
	require.EqualValues(t, 5, at(4).offset("streambedLastOffset"))
}
