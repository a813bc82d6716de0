package provider_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/remote"
)

// These tests show that work which uses no stream is not held up by the store, and that nothing the provider sends costs a user an update.

// An outage is a store that answers nothing while it is away.
type outage struct {
	*served
	t       *testing.T
	address string
}

func newOutage(t *testing.T) *outage {
	s := openServed(t, t.TempDir()).(*served)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return &outage{s, t, s.server.Addr().String()}
}

func (o *outage) begin() { require.NoError(o.t, o.server.Close()) }

func (o *outage) end() {
	var err error
	o.server, err = remote.Serve(o.t.Context(), o.behind, o.address, remote.ServerOptions{})
	require.NoError(o.t, err)
}

func TestWorkThatUsesNoStreamNeedsNoStore(t *testing.T) {
	t.Parallel()
	store := newOutage(t)
	var sideEffects atomic.Int32
	r := newRig(t, onStore(store)).serve(func(ctx workflow.Context, continued bool) error {
		must(act(ctx).Get(ctx, nil))
		switch {
		case !continued:
			return workflow.NewContinueAsNewError(ctx, "wf", true)
		case workflow.GetInfo(ctx).Attempt == 1:
			return errors.New("try the workflow again")
		}
		return nil
	}, func(ctx context.Context) error {
		if activity.GetInfo(ctx).Attempt == 1 {
			return errors.New("try again")
		}
		sideEffects.Add(1)
		return nil
	})
	// Somebody else has a use for the workflow's stream.
	r.append("awaits the workflow")
	store.begin()
	run := r.startWith(client.StartWorkflowOptions{RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond}}, false)
	firstRun := run.GetRunID()
	require.NoError(t, run.Get(r.ctx, nil))
	require.EqualValues(t, 3, sideEffects.Load(), "one for each run")
	require.NoError(t, r.client.GetWorkflow(r.ctx, r.queue, r.reset(firstRun, 1)).Get(r.ctx, nil))
	require.Zero(t, r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_FAILED)+r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_TIMED_OUT))

	store.end()
	r.eventually(func() bool { return r.storedIn(store.behind).Closed == streambed.Completed }, "the stream catches up with nobody asking")
}

func (r *rig) storedIn(store streambed.Store) streambed.Info {
	infos, err := store.List(r.ctx, streambed.ListRequest{})
	require.NoError(r.t, err)
	require.Len(r.t, infos, 1)
	return infos[0]
}

func TestRunsThatTheStoreMissedAreMadeUp(t *testing.T) {
	t.Parallel()
	store := newOutage(t)
	wf := func(ctx workflow.Context, continued bool) error {
		switch {
		case continued:
			awaitSignal(ctx, "go")
			return act(ctx, []string{"final"}).Get(ctx, nil)
		case workflow.GetInfo(ctx).Attempt > 1:
			return workflow.NewContinueAsNewError(ctx, "wf", true)
		}
		must(decisions.Publish(ctx, "draft"))
		awaitSignal(ctx, "fail")
		return errors.New("try again")
	}
	r := newRig(t, onStore(store)).serve(wf, sendAll)
	firstRun := r.startWith(client.StartWorkflowOptions{RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond}}, false).GetRunID()
	r.eventually(func() bool { return r.describe().End == 1 }, "the first attempt publishes")
	store.begin()
	r.signal("fail")
	r.eventually(func() bool {
		return r.history("").GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetInitiator() == enumspb.CONTINUE_AS_NEW_INITIATOR_WORKFLOW
	}, "the retry continues as new")
	// The provider that saw all that goes before the store is back.
	r.close()
	store.end()

	r = newRig(t, onQueue(r.queue), onStore(store)).serve(wf, sendAll)
	r.signal("go")
	require.NoError(t, r.client.GetWorkflow(r.ctx, r.queue, "").Get(r.ctx, nil))
	require.Equal(t, []string{"draft", "<superseded>", "final"}, r.all(streambed.Beginning()))
	require.Equal(t, []string{"draft"}, showAll(t, r.stream().OnlyRun(firstRun).Subscribe(r.ctx, streambed.Beginning())))
}

// stoppable runs busy until an update stops it.
func stoppable(busy func(workflow.Context)) func(workflow.Context) error {
	return func(ctx workflow.Context) error {
		stopped := false
		must(workflow.SetUpdateHandler(ctx, "stop", func(workflow.Context) (string, error) {
			stopped = true
			return "stopped", nil
		}))
		workflow.Go(ctx, busy)
		return workflow.Await(ctx, func() bool { return stopped })
	}
}

func (r *rig) stop(id string) error {
	handle, err := r.client.UpdateWorkflow(r.ctx, client.UpdateWorkflowOptions{WorkflowID: id, UpdateName: "stop", WaitForStage: client.WorkflowUpdateStageCompleted})
	if err == nil {
		err = handle.Get(r.ctx, nil)
	}
	if err != nil {
		return fmt.Errorf("the update of %s was lost: %w", id, err)
	}
	return r.client.GetWorkflow(r.ctx, id, "").Get(r.ctx, nil)
}

func listenForEver(ctx workflow.Context) {
	c, err := provider.LinkedChannel(ctx, "c")
	must(err)
	for _, err := range c.Notifications(ctx) {
		must(err)
		must(decisions.Publish(ctx, "busy"))
	}
}

func TestAStopUpdateIsNeverLost(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		busy func(workflow.Context)
		// feed gives a workflow one more thing to be busy with.
		feed func(r *rig, id string) func(n int64) error
	}{
		"reading": {func(ctx workflow.Context) {
			for _, err := range tokens.Reader(ctx).Pace(time.Nanosecond).Records(ctx) {
				must(err)
				must(decisions.Publish(ctx, "busy"))
			}
		}, func(r *rig, id string) func(int64) error {
			p, err := tokens.ProducerOn(r.ctx, r.streams.Workflow(id), streambed.ProducerOptions{})
			must(err)
			return func(int64) error { return failure(p.Append(r.ctx, "token")) }
		}},
		"listening": {listenForEver, func(r *rig, id string) func(int64) error {
			return func(n int64) error {
				return failure(r.streams.Channels().Notify(r.ctx, provider.NotifyRequest{Channel: provider.ChannelRef{Name: "c", WorkflowID: id}, Counter: n}))
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).serve(stoppable(test.busy))
			var trials errgroup.Group
			trials.SetLimit(4)
			for i, id := range r.startMany(scaled(40, 1000)) {
				trials.Go(func() error {
					var feeding sync.WaitGroup
					var stopped atomic.Bool
					defer feeding.Wait()
					defer stopped.Store(true)
					feed := test.feed(r, id)
					feeding.Go(func() {
						for n := int64(1); !stopped.Load() && feed(n) == nil; n++ {
							time.Sleep(2 * time.Millisecond)
						}
					})
					if _, err := first(decisions.Subscribe(r.ctx, r.streams.Workflow(id))); err != nil {
						return err
					}
					time.Sleep(time.Duration(i%20) * time.Millisecond)
					return r.stop(id)
				})
			}
			require.NoError(t, trials.Wait())
		})
	}
}

func TestANotificationDuringAClosingTaskCostsNoUpdate(t *testing.T) {
	t.Parallel()
	seen, counted := countCalls()
	var r *rig
	var once sync.Once
	r = newRig(t, counted, withWorker(worker.Options{DeadlockDetectionTimeout: patience})).serve(func(ctx workflow.Context) error {
		must(stoppable(listenForEver)(ctx))
		once.Do(func() {
			must(failure(r.channels().Notify(r.ctx, provider.NotifyRequest{Channel: provider.ChannelRef{Name: "c", WorkflowID: r.queue}, Counter: 1})))
			for counts := map[string]int{}; counts["SignalWorkflowExecution"] == 0 && r.ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				counts, _ = seen.take()
			}
		})
		return nil
	})
	r.start()
	r.awaitEvent(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, "")
	require.NoError(t, r.stop(r.queue))
	r.awaitFailedTask("a notification arrived while the run was closing")
}

func TestALongIdentityStillTakesAStamp(t *testing.T) {
	t.Parallel()
	r := newRig(t, withWorker(worker.Options{Identity: strings.Repeat("é", 500)}))
	r.append("a")
	require.Equal(t, []string{"a"}, runAndReplay(r, func(ctx workflow.Context) ([]string, error) { return take(ctx, tokens.Reader(ctx), 1), nil }))
}

func TestUnsubscribingInTheClosingTaskCostsNoUpdate(t *testing.T) {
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
