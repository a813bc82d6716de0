package provider_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/providertest"
)

func TestReviewUnsubscribingInTheClosingTaskCostsNoUpdate(t *testing.T) {
	seen, counted := countCalls()
	var r *rig
	var once sync.Once
	r = newRig(t, counted, withWorker(worker.Options{DeadlockDetectionTimeout: patience})).serve(func(ctx workflow.Context) error {
		c, err := provider.SubscribeChannel(ctx, r.queue)
		must(err)
		must(stoppable(func(workflow.Context) {})(ctx))
		once.Do(func() {
			r.notify(r.queue, 1)
			for counts := map[string]int{}; counts["SignalWorkflowExecution"] == 0 && r.ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				counts, _ = seen.take()
			}
			time.Sleep(300 * time.Millisecond)
		})
		return c.Unsubscribe(ctx)
	})
	r.start()
	r.awaitListeners(r.queue, 1)
	require.NoError(t, r.stop(r.queue))
}

func TestReviewTwoResetsInARowSupersedeTheFirstRun(t *testing.T) {
	r := newRig(t)
	var first string
	var once sync.Once
	wf := func(ctx workflow.Context) error {
		run := workflow.GetInfo(ctx).WorkflowExecution.RunID
		once.Do(func() { first = run })
		must(decisions.Publish(ctx, "kept"))
		nextTask(ctx)
		must(decisions.Publish(ctx, fmt.Sprint("by the first run: ", run == first)))
		return nil
	}
	run := r.serve(wf).start()
	require.NoError(t, run.Get(r.ctx, nil))
	r.stopWorkers()
	last := r.resetAt(r.reset(run.GetRunID(), 2))
	require.NoError(t, r.serve(wf).client.GetWorkflow(r.ctx, r.queue, last).Get(r.ctx, nil))
	values, _ := r.survivors(r.stream())
	require.Equal(t, []string{"kept", "by the first run: false"}, values)
}

func TestReviewManyReadersInTheTestEnvironment(t *testing.T) {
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

func TestReviewRunsWithNoWorkerDelayNoOtherWake(t *testing.T) {
	wf := func(ctx workflow.Context) ([]string, error) { return take(ctx, tokens.Reader(ctx), 1), nil }
	r := newRig(t).serve(wf)
	ids := r.startMany(200)
	var producers []*provider.Producer[string]
	for _, id := range ids {
		r.eventually(func() bool {
			info, err := r.streams.Workflow(id).Describe(r.ctx)
			return err == nil && info.Watcher != ""
		}, "it reads")
		p, err := tokens.ProducerOn(r.ctx, r.streams.Workflow(id), streambed.ProducerOptions{})
		require.NoError(t, err)
		producers = append(producers, p)
	}
	r.stopWorkers()
	serve(t, r.client, r.queue+"healthy", worker.Options{}, wf)
	run, err := r.client.ExecuteWorkflow(r.ctx, client.StartWorkflowOptions{ID: r.queue, TaskQueue: r.queue + "healthy"}, "wf")
	require.NoError(t, err)
	r.awaitEvent(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, "")
	for _, p := range producers {
		require.NoError(t, failure(p.Append(r.ctx, "stuck")))
	}
	began := time.Now()
	r.append("lone")
	require.NoError(t, run.Get(r.ctx, nil))
	require.Less(t, time.Since(began), 3*time.Second)
}

// resetAt resets a reset run again, to the point of its own reset.
func (r *rig) resetAt(runID string) string {
	var at int64
	for _, event := range r.history(runID).GetEvents() {
		if event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_FAILED {
			at = event.GetEventId()
		}
	}
	resp, err := r.client.ResetWorkflowExecution(r.ctx, &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: temporalServer.Namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: r.queue, RunId: runID},
		WorkflowTaskFinishEventId: at, Reason: "test",
	})
	require.NoError(r.t, err)
	return resp.GetRunId()
}
