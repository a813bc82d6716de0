package sdkhooks_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// steps is enough tasks for a page of History to end after each kind of event.
const steps = 6

// A replayRig notes, for each task that is replayed, whether its completion has passed since the last task or query arrived.
type replayRig struct {
	rig
	completions      sync.Map
	seen, unseen     journal[int64]
	pages, rawPages  atomic.Int32
	evictAfterAnswer int
}

func (r *replayRig) note(events []*historypb.HistoryEvent) {
	for _, event := range events {
		if completed := event.GetWorkflowTaskCompletedEventAttributes(); completed != nil {
			r.completions.Store(completed.GetStartedEventId(), true)
		}
	}
}

func (r *replayRig) check(ctx workflow.Context) {
	if !workflow.IsReplaying(ctx) {
		return
	}
	if _, ok := r.completions.Load(taskID(ctx)); ok {
		r.seen.add(taskID(ctx))
	} else {
		r.unseen.add(taskID(ctx))
	}
}

// runSteps returns once the workflow has completed that many tasks, and waits for its last signal.
func (r *replayRig) runSteps(t *testing.T) {
	r.workflow = func(ctx workflow.Context) error {
		err := workflow.SetQueryHandler(ctx, "query", func() (bool, error) { return true, nil })
		for step := range steps {
			r.check(ctx)
			if step%2 == 1 {
				// A task with commands and one with none end differently.
				workflow.SideEffect(ctx, func(workflow.Context) any { return step })
			}
			awaitStep(ctx)
		}
		r.check(ctx)
		return err
	}
	r.arrive = func(task *sdkhooks.WorkflowTask) {
		r.completions.Clear()
		r.note(task.GetHistory().GetEvents())
	}
	r.page = func(page *workflowservice.GetWorkflowExecutionHistoryResponse) {
		events, err := sdkhooks.EventsOf(page)
		assert.NoError(t, err)
		r.note(events)
		r.pages.Add(1)
		if len(page.GetRawHistory()) > 0 {
			r.rawPages.Add(1)
		}
	}
	r.complete = func(req *sdkhooks.Completion, send sendFunc) error {
		if _, err := send(req); err != nil || len(r.answers.all()) != r.evictAfterAnswer {
			return err
		}
		return sdkhooks.Evict(errors.New("to miss the cache"))
	}
	r.begin(t)
	for task := 1; task < steps; task++ {
		r.stepAfter(task)
	}
	r.answers.await(t, steps)
}

func (r *replayRig) query() {
	_, err := r.client.QueryWorkflow(r.ctx, r.run.GetID(), "", "query")
	require.NoError(r.t, err)
}

func (r *replayRig) requireReplayed(tasks int) {
	r.t.Helper()
	require.Empty(r.t, r.unseen.all())
	require.Equal(r.t, r.completedTasks()[:tasks], r.seen.all())
	require.Greater(r.t, r.pages.Load(), int32(1))
}

func TestACompletionPassesTheInterceptorBeforeItsTaskIsReplayed(t *testing.T) {
	t.Parallel()
	t.Run("a task that misses the cache", func(t *testing.T) {
		t.Parallel()
		r := &replayRig{evictAfterAnswer: steps}
		r.runSteps(t)
		r.stepAfter(steps)
		r.finish()
		r.requireReplayed(steps)
	})
	t.Run("a task that begins with the first page", func(t *testing.T) {
		t.Parallel()
		r := new(replayRig)
		r.runSteps(t)
		execution := &commonpb.WorkflowExecution{WorkflowId: r.run.GetID()}
		_, err := r.client.WorkflowService().ResetStickyTaskQueue(r.ctx, &workflowservice.ResetStickyTaskQueueRequest{Namespace: server.Namespace, Execution: execution})
		require.NoError(t, err)
		r.stepAfter(steps)
		r.finish()
		r.requireReplayed(steps)
	})
	t.Run("a query that misses the cache", func(t *testing.T) {
		t.Parallel()
		r := &replayRig{evictAfterAnswer: steps}
		r.runSteps(t)
		r.query()
		r.requireReplayed(steps)
	})
	t.Run("a query of a closed run", func(t *testing.T) {
		t.Parallel()
		r := new(replayRig)
		r.runSteps(t)
		r.stepAfter(steps)
		r.finish()
		r.query()
		r.requireReplayed(steps + 1)
	})
	t.Run("pages as the server stores them", func(t *testing.T) {
		t.Parallel()
		raw, err := devserver.Start(t.Context(), t.Output(), slices.Concat(smallPages, []string{"frontend.sendRawWorkflowHistory=true"})...)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, raw.Stop()) })
		r := &replayRig{evictAfterAnswer: steps}
		r.server = raw
		r.runSteps(t)
		r.stepAfter(steps)
		r.finish()
		r.requireReplayed(steps)
		require.Positive(t, r.rawPages.Load())
	})
}

// A markingPlugin marks each History that its replayer is given.
type markingPlugin struct {
	worker.PluginBase
	keys []string
}

func (*markingPlugin) Name() string { return "marking" }

func (p *markingPlugin) ReplayWorkflow(ctx context.Context, in worker.PluginReplayWorkflowOptions, next func(context.Context, worker.PluginReplayWorkflowOptions) error) error {
	marked, key := sdkhooks.MarkReplay(in.History)
	in.History, p.keys = marked, append(p.keys, key)
	return next(ctx, in)
}

type keyTaker struct {
	interceptor.WorkflowInboundInterceptorBase
	t    *testing.T
	keys *journal[string]
}

func (k *keyTaker) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	k.keys.add(sdkhooks.TakeReplayKey(ctx))
	assert.Empty(k.t, interceptor.WorkflowHeader(ctx), "later interceptors must not see the key")
	return k.Next.ExecuteWorkflow(ctx, in)
}

func TestAReplayersInstanceFindsTheKeyOfItsHistory(t *testing.T) {
	t.Parallel()
	var taken journal[string]
	r := &rig{workflow: func(workflow.Context) error { return nil }}
	r.options = intercepting(func(next interceptor.WorkflowInboundInterceptorBase) interceptor.WorkflowInboundInterceptor {
		return &keyTaker{next, t, &taken}
	})
	r.begin(t).finish()
	require.Equal(t, []string{""}, taken.all())

	history, plugin := r.history(), new(markingPlugin)
	original := proto.CloneOf(history)
	r.replay(history, plugin)
	r.replay(history, plugin)
	require.Equal(t, plugin.keys, taken.all()[1:])
	require.NotEqual(t, plugin.keys[0], plugin.keys[1])
	require.True(t, proto.Equal(original, history), "the user's History is unchanged")
}
