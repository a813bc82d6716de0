package provider_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// These tests cover the ways in which the SDK and the server deliver, overlap and discard tasks.

func TestOverlappingAttemptsInOneProcess(t *testing.T) {
	t.Parallel()
	if !uncached(t) {
		return
	}
	var attempts, sent atomic.Int32
	secondRan, firstSent := make(chan struct{}), make(chan struct{})
	r := newRig(t, withNetwork(func(_ *completion, send func() error) error {
		if sent.Add(1) == 1 {
			<-secondRan
			defer close(firstSent)
			return send()
		}
		close(secondRan)
		<-firstSent
		return send()
	}))
	r.serve(func(ctx workflow.Context) error { return tokens.Publish(ctx, fmt.Sprint("attempt ", attempts.Add(1))) })
	require.NoError(t, r.startWith(client.StartWorkflowOptions{WorkflowTaskTimeout: 3 * time.Second}).Get(r.ctx, nil))
	require.Equal(t, []string{"attempt 2"}, r.all(streambed.Beginning()))
}

func TestEagerStartAndTaskHeartbeats(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		must(tokens.Publish(ctx, "before"))
		slow := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: patience})
		must(workflow.ExecuteLocalActivity(slow, func(context.Context) error {
			time.Sleep(5 * time.Second)
			return nil
		}).Get(ctx, nil))
		return tokens.Publish(ctx, "after")
	})
	run := r.startWith(client.StartWorkflowOptions{EnableEagerStart: true, WorkflowTaskTimeout: 3 * time.Second})
	require.Equal(t, []string{"before", "after"}, r.all(streambed.Beginning()))
	require.NoError(t, run.Get(r.ctx, nil))
	require.Greater(t, r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED), 1, "the task heartbeats")
}

func TestSpeculativeTaskThatPublishesIsKept(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		must(workflow.SetUpdateHandlerWithOptions(ctx, "refused", func(workflow.Context) error { return nil },
			workflow.UpdateHandlerOptions{Validator: func() error { return errors.New("no") }}))
		// Any task at all moves this on, even one that only rejects an update.
		began := workflow.GetInfo(ctx).GetCurrentHistoryLength()
		must(workflow.Await(ctx, func() bool { return workflow.GetInfo(ctx).GetCurrentHistoryLength() > began }))
		must(tokens.Publish(ctx, "once"))
		return idle(ctx)
	})
	r.start()
	r.awaitEvent(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, "")
	reject := func() int {
		update, err := r.client.UpdateWorkflow(r.ctx, client.UpdateWorkflowOptions{WorkflowID: r.queue, UpdateName: "refused", WaitForStage: client.WorkflowUpdateStageCompleted})
		require.NoError(t, err)
		require.ErrorContains(t, update.Get(r.ctx, nil), "no")
		return r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED)
	}
	reject()
	require.EqualValues(t, 1, r.describe().End)
	r.eventually(func() bool { return r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED) == 3 }, "the forced task completes")
	require.Equal(t, 3, reject(), "a rejection that publishes nothing still costs no event")
	r.signal("stop")
	require.Equal(t, []string{"once"}, r.all(streambed.Beginning()))
}

func TestPublishAfterRootReturns(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		workflow.Go(ctx, func(ctx workflow.Context) { must(tokens.Publish(ctx, "coroutine")) })
		return tokens.Publish(ctx, "root")
	})
	r.start()
	require.Equal(t, []string{"root", "coroutine"}, r.all(streambed.Beginning()))
}

func TestEvictionPublishesNothing(t *testing.T) {
	t.Parallel()
	if !uncached(t) {
		return
	}
	r := newRig(t).serve(func(ctx workflow.Context) error {
		defer tokens.Reader(ctx).Close()
		defer func() { _ = tokens.Publish(ctx, "deferred") }()
		for _, value := range []string{"a", "b", "c"} {
			must(decisions.Publish(ctx, value))
			nextTask(ctx)
		}
		return nil
	})
	r.start()
	require.Equal(t, []string{"a", "b", "c", "deferred"}, r.all(streambed.Beginning()))
}

func TestReadOnlyCodeCannotPublish(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		must(workflow.SetQueryHandler(ctx, "publish", func() (bool, error) { return false, tokens.Publish(ctx, "query") }))
		must(workflow.SetQueryHandler(ctx, "read", func() (provider.Record[string], error) { return tokens.Reader(ctx).Next(ctx) }))
		must(workflow.SetUpdateHandlerWithOptions(ctx, "update", func(workflow.Context) error { return nil },
			workflow.UpdateHandlerOptions{Validator: func(ctx workflow.Context) error { return tokens.Publish(ctx, "validator") }}))
		var refused bool
		must(workflow.SideEffect(ctx, func(ctx workflow.Context) any { return errors.Is(tokens.Publish(ctx, "effect"), provider.ErrReadOnly) }).Get(&refused))
		must(tokens.Publish(ctx, fmt.Sprint("side effect refused: ", refused)))
		return idle(ctx)
	})
	r.start()
	for _, query := range []string{"publish", "read"} {
		_, err := r.client.QueryWorkflow(r.ctx, r.queue, "", query)
		require.ErrorContains(t, err, provider.ErrReadOnly.Error())
	}
	_, err := r.client.QueryWorkflow(r.ctx, r.queue, "", "streambed.commit")
	require.ErrorContains(t, err, "private")
	update, err := r.client.UpdateWorkflow(r.ctx, client.UpdateWorkflowOptions{WorkflowID: r.queue, UpdateName: "update", WaitForStage: client.WorkflowUpdateStageCompleted})
	require.NoError(t, err)
	require.ErrorContains(t, update.Get(r.ctx, nil), provider.ErrReadOnly.Error())
	r.signal("stop")
	require.Equal(t, []string{"side effect refused: true"}, r.all(streambed.Beginning()))
}

func TestPaginatedCompletion(t *testing.T) {
	t.Parallel()
	var pages atomic.Int32
	r := newRig(t, withNetwork(func(req *completion, send func() error) error {
		if req.GetIntermediatePage() {
			pages.Add(1)
		}
		return send()
	}))
	namespace, err := r.client.WorkflowService().DescribeNamespace(r.ctx, &workflowservice.DescribeNamespaceRequest{Namespace: temporalServer.Namespace})
	require.NoError(t, err)
	if !namespace.GetNamespaceInfo().GetCapabilities().GetWorkflowTaskCompletionPagination() {
		t.Skip("the temporal on PATH is too old to take a completion in pages")
	}
	r.serve(func(ctx workflow.Context) error {
		for range 5 {
			workflow.SideEffect(ctx, func(workflow.Context) any { return strings.Repeat("x", 1<<20) })
		}
		return tokens.Publish(ctx, "once")
	})
	require.NoError(t, r.start().Get(r.ctx, nil))
	require.Positive(t, pages.Load())
	require.Equal(t, []string{"once"}, r.all(streambed.Beginning()))
}

func TestPublishRefusalsAreTheSameOnReplay(t *testing.T) {
	t.Parallel()
	blobs := provider.NewTopic[[]byte]("blobs")
	wf := func(ctx workflow.Context) (refusals []string, _ error) {
		// Each refusal starts a timer, so a replay that differs is caught.
		try := func(err error) {
			if err != nil {
				refusals = append(refusals, err.Error())
				workflow.NewTimer(ctx, time.Hour)
			}
		}
		try(provider.NewTopic[string]("").Publish(ctx, "x"))
		try(provider.NewTopic[string]("a\nb").Publish(ctx, "x"))
		try(provider.NewTopic[string](strings.Repeat("t", 257)).Finish(ctx))
		try(provider.NewTopic[chan int]("channels").Publish(ctx, make(chan int)))
		try(blobs.Publish(ctx, make([]byte, streambed.MaxRecordBytes+1)))
		for range 8 {
			try(blobs.Publish(ctx, make([]byte, streambed.MaxRecordBytes)))
		}
		try(blobs.Publish(ctx, []byte{1}))
		nextTask(ctx)
		reused := []byte("kept")
		try(blobs.Publish(ctx, reused))
		copy(reused, "lost")
		try(blobs.Finish(ctx))
		try(blobs.Finish(ctx))
		try(blobs.Publish(ctx, nil))
		return refusals, nil
	}
	r := newRig(t, withWorker(worker.Options{DeadlockDetectionTimeout: patience})).serve(wf)
	refusals := result[[]string](r, r.start())
	want := []string{
		"topic is empty", "control character", "257 is over the limit of 256 topic bytes", "encoding a chan int",
		"4194305 is over the limit of 4194304 record bytes", "33554433 is over the limit of 33554432 batch bytes", "topic is finished",
	}
	require.Len(t, refusals, len(want))
	for i := range want {
		require.Contains(t, refusals[i], want[i])
	}
	records := collect(t, blobs.Subscribe(r.ctx, r.stream()))
	require.Len(t, records, 10)
	require.Equal(t, "kept", string(records[8].Value))
	require.Equal(t, streambed.Finish, records[9].Kind)
	require.NoError(t, replay(t, r.history(""), wf, worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{r.streams}, DisableDeadlockDetection: true}))
}

func TestTopicsByDefaultAndByName(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context, name string) error {
		return errors.Join(provider.Topic[string]{}.Publish(ctx, "default"), provider.NewTopic[string](name).Publish(ctx, "named"))
	})
	r.start("chosen at run time ✓")
	require.Equal(t, []string{"default"}, shown(collect(t, provider.NewTopic[string]("output").Subscribe(r.ctx, r.stream()))))
	records := collect(t, provider.NewTopic[string]("chosen at run time ✓").Subscribe(r.ctx, r.stream()))
	require.Len(t, records, 1)
	require.Equal(t, "named", records[0].Value)
	require.EqualValues(t, 1, records[0].Offset)
	require.Empty(t, records[0].Producer)
}
