package provider_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote"
)

func TestAWorkerStartsWhileTheServerIsAway(t *testing.T) {
	t.Parallel()
	behind := openEmbedded(t, t.TempDir())
	t.Cleanup(func() { require.NoError(t, behind.Close()) })
	server, err := remote.Serve(t.Context(), behind, ":0", remote.ServerOptions{})
	require.NoError(t, err)
	address := server.Addr().String()
	require.NoError(t, server.Close())

	startsWhileAway(t, dialStore(t, address), func() {
		// Some connection may have been given the port for a moment.
		require.Eventually(t, func() bool {
			server, _ = remote.Serve(t.Context(), behind, address, remote.ServerOptions{})
			return server != nil
		}, patience, time.Millisecond)
		t.Cleanup(func() { require.NoError(t, server.Close()) })
	})
}

// startsWhileAway runs a worker on a store that has never been reached, until bringBack.
func startsWhileAway(t *testing.T, store protocol.Store, bringBack func()) {
	var effects atomic.Int32
	r := newRig(t, onStore(store)).serve(func(ctx workflow.Context, publishes bool) (attempt int32, err error) {
		if publishes {
			must(tokens.Publish(ctx, "before"))
		}
		err = act(ctx).Get(ctx, &attempt)
		if publishes {
			must(tokens.Publish(ctx, "after"))
		}
		return attempt, err
	}, func(ctx context.Context) (int32, error) {
		effects.Add(1)
		if attempt := activity.GetInfo(ctx).Attempt; attempt > 1 {
			return attempt, nil
		}
		return 0, errors.New("again")
	})
	publishing := r.startWith(client.StartWorkflowOptions{WorkflowTaskTimeout: 3 * time.Second}, true)
	r.awaitEvent(enumspb.EVENT_TYPE_WORKFLOW_TASK_STARTED, "")

	plain, err := r.client.ExecuteWorkflow(r.ctx, client.StartWorkflowOptions{TaskQueue: r.queue}, "wf", false)
	require.NoError(t, err)
	require.EqualValues(t, 2, result[int32](r, plain))
	require.EqualValues(t, 2, effects.Load())
	for events := r.client.GetWorkflowHistory(r.ctx, plain.GetID(), "", false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(t, err)
		require.NotContains(t, []enumspb.EventType{enumspb.EVENT_TYPE_WORKFLOW_TASK_FAILED, enumspb.EVENT_TYPE_WORKFLOW_TASK_TIMED_OUT}, event.GetEventType())
	}

	r.eventually(func() bool {
		return r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_TIMED_OUT)+r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_FAILED) > 0
	}, "the outage outlasts a task")
	require.Zero(t, r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED))
	require.Empty(t, store.ID())

	bringBack()
	require.EqualValues(t, 2, result[int32](r, publishing))
	require.EqualValues(t, 4, effects.Load())
	require.Equal(t, []string{"before", "after"}, r.all(streambed.Beginning()))
	require.NotEmpty(t, store.ID())
}
