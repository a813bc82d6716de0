package provider_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

// speak is an activity that sends tokens as a model does.
func speak(ctx context.Context, count int) error {
	ticks := time.NewTicker(time.Second / 40)
	defer ticks.Stop()
	for _, token := range numbered("t", count) {
		<-ticks.C
		if err := sendAll(ctx, []string{token}); err != nil {
			return err
		}
	}
	return nil
}

// readReply reads what speak sends, at a pace or at the default one.
func readReply(ctx workflow.Context, count int, pace time.Duration) (read []string, _ error) {
	reader, reply := tokens.Reader(ctx), act(ctx, count)
	if pace > 0 {
		reader.Pace(pace)
	}
	for record, err := range reader.Until(ctx, reply) {
		must(err)
		read = append(read, record.Value)
	}
	return read, reply.Get(ctx, nil)
}

func (r *rig) duration() time.Duration {
	events := r.history("").GetEvents()
	return events[len(events)-1].GetEventTime().AsTime().Sub(events[0].GetEventTime().AsTime())
}

func TestReadingAReplyCostsFewEvents(t *testing.T) {
	t.Parallel()
	seen, counted := countCalls()
	r := newRig(t, counted).serve(readReply, speak).apart()
	require.Equal(t, numbered("t", 800), result[[]string](r, r.start(800, 0)))
	counts, _ := seen.take()
	events, wakes := len(r.history("").GetEvents()), counts["UpdateWorkflowExecution"]
	t.Logf("800 tokens in %v: %d events, calls %v", r.duration(), events, counts)
	// On a machine that is too busy to send 40 tokens a second, the reply takes longer.
	late := max(int(r.duration()/time.Second)-21, 0)
	require.LessOrEqual(t, events, 180+6*late)
	require.LessOrEqual(t, wakes, 30+late)
	require.Greater(t, wakes, 5, "the run follows as the records come")
	require.Zero(t, counts["SignalWorkflowExecution"])
	require.NoError(t, r.replay("", readReply))
}

func TestManyWorkflowsReadAtOnce(t *testing.T) {
	t.Parallel()
	count, began := scaled(80, 800), time.Now()
	r := newRig(t).serve(readReply, speak)
	ids := r.startMany(scaled(10, 50), count, 0)
	for _, id := range ids {
		require.Equal(t, numbered("t", count), result[[]string](r, r.client.GetWorkflow(r.ctx, id, "")))
	}
	t.Logf("%d workflows read %d tokens each in %v", len(ids), count, time.Since(began))
}

func TestAReaderChoosesItsPace(t *testing.T) {
	t.Parallel()
	wakesAt := func(pace time.Duration) int {
		seen, counted := countCalls()
		r := newRig(t, counted).serve(readReply, speak)
		require.Equal(t, numbered("t", 120), result[[]string](r, r.start(120, pace)))
		counts, _ := seen.take()
		return counts["UpdateWorkflowExecution"]
	}
	require.LessOrEqual(t, wakesAt(time.Hour), 4, "a burst, and then the activity's result brings the rest")
	require.Greater(t, wakesAt(time.Millisecond), 8)
}

func TestALoneRecordDoesNotWaitForThePace(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) ([]string, error) {
		return take(ctx, tokens.Reader(ctx).Pace(time.Hour), 1), nil
	})
	run := r.start()
	r.awaitReader()
	r.append("lone")
	require.Equal(t, []string{"lone"}, result[[]string](r, run))
}

func TestOnlyAnAwaitedTopicCostsAWake(t *testing.T) {
	t.Parallel()
	seen, counted := countCalls()
	r := newRig(t, counted)
	runAndReplay(r, func(ctx workflow.Context) (bool, error) {
		tokens.Reader(ctx)
		workflow.Go(ctx, func(ctx workflow.Context) { _, _ = decisions.Reader(ctx).Next(ctx) })
		return true, act(ctx, 20).Get(ctx, nil)
	}, speak)
	counts, _ := seen.take()
	require.Zero(t, counts["UpdateWorkflowExecution"]+counts["SignalWorkflowExecution"])
}

func TestARefusedWakeLeavesAnActivitysResult(t *testing.T) {
	t.Parallel()
	var attempts atomic.Int32
	r := newRig(t, withoutWakes()).serve(readReply, func(ctx context.Context, count int) error {
		attempts.Add(1)
		return speak(ctx, count)
	})
	require.Equal(t, numbered("t", 20), result[[]string](r, r.start(20, 0)))
	require.EqualValues(t, 1, attempts.Load())
}

func TestARunWithNoRoomForAnUpdateIsWokenBySignal(t *testing.T) {
	t.Parallel()
	wf := func(ctx workflow.Context) error {
		var read []string
		must(workflow.SetUpdateHandler(ctx, "park", func(ctx workflow.Context) ([]string, error) {
			err := workflow.Await(ctx, func() bool { return read != nil })
			return read, err
		}))
		read = take(ctx, tokens.Reader(ctx), 1)
		return workflow.Await(ctx, func() bool { return workflow.AllHandlersFinished(ctx) })
	}
	r := newRig(t).serve(wf)
	run := r.start()
	var parked client.WorkflowUpdateHandle
	for range 10 {
		var err error
		parked, err = r.client.UpdateWorkflow(r.ctx, client.UpdateWorkflowOptions{WorkflowID: r.queue, UpdateName: "park", WaitForStage: client.WorkflowUpdateStageAccepted})
		require.NoError(t, err)
	}
	r.append("news")
	var read []string
	require.NoError(t, parked.Get(r.ctx, &read))
	require.Equal(t, []string{"news"}, read)
	require.NoError(t, run.Get(r.ctx, nil))
	require.Equal(t, 1, r.count(enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED))
	require.NoError(t, r.replay("", wf))
}

func TestAResetCopiesNoWake(t *testing.T) {
	t.Parallel()
	perRun, runs := scaled(5, 250), scaled(4, 42)
	r := newRig(t).serve(func(ctx workflow.Context, run int) error {
		if info := workflow.GetInfo(ctx); info.OriginalRunID != info.WorkflowExecution.RunID {
			return idle(ctx)
		}
		for range perRun {
			must(decisions.Publish(ctx, take(ctx, tokens.Reader(ctx).Pace(time.Nanosecond), 1)[0]))
		}
		if run == runs {
			return nil
		}
		return workflow.NewContinueAsNewError(ctx, "wf", run+1)
	})
	run := r.start(1)
	firstRun, producer := run.GetRunID(), r.producer(streambed.ProducerOptions{})
	say := func() { must(failure(producer.Append(r.ctx, "token"))) }
	say()
	answers := 0
	for _, err := range decisions.Subscribe(r.ctx, r.stream()) {
		require.NoError(t, err)
		if answers++; answers < perRun*runs {
			say()
		}
	}
	reset := r.reset(firstRun, 1)
	require.Zero(t, r.count(enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED))
	r.signal("stop")
	require.NoError(t, r.client.GetWorkflow(r.ctx, r.queue, reset).Get(r.ctx, nil))
	t.Logf("after %d records, read one at a time, the reset run has %d events", answers, len(r.history(reset).GetEvents()))
}

// TestCallsOfAWorkflow measures what docs/temporal-cloud.md reports.
func TestCallsOfAWorkflow(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		workflow   func(workflow.Context) error
		subscriber bool
		most       int
	}{
		"no stream": {func(ctx workflow.Context) error { return act(ctx, 0).Get(ctx, nil) }, false, 0},
		"publishes": {func(ctx workflow.Context) error {
			for range 10 {
				must(tokens.Publish(ctx, "step"))
				nextTask(ctx)
			}
			return tokens.Finish(ctx)
		}, false, 0},
		"an activity streams to a subscriber": {func(ctx workflow.Context) error { return act(ctx, 40).Get(ctx, nil) }, true, 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			seen, counted := countCalls()
			r := newRig(t, counted).serve(test.workflow, speak).apart()
			run := r.start()
			if test.subscriber {
				require.Len(t, r.all(streambed.Beginning()), 40)
			}
			require.NoError(t, run.Get(r.ctx, nil))
			r.close()
			counts, total := seen.take()
			t.Logf("%v", counts)
			// A namespace is described once a minute, however many workflows there are.
			require.LessOrEqual(t, total-counts["DescribeNamespace"], test.most)
			require.Zero(t, counts["UpdateWorkflowExecution"]+counts["SignalWorkflowExecution"])
		})
	}
}

func TestRunsWithNoWorkerLeaveSlotsForOtherWakes(t *testing.T) {
	t.Parallel()
	seen, counted := countCalls()
	var sent sync.Map
	r := newRig(t, counted, withNetwork(func(req *updateRequest, send func() error) error {
		sent.Store(req.GetWorkflowExecution().GetWorkflowId(), true)
		return send()
	})).serve(echoing(""))
	ids := r.startMany(60)
	for _, id := range ids {
		r.eventually(func() bool {
			info, err := r.streams.Workflow(id).Describe(r.ctx)
			return err == nil && info.Watcher != ""
		}, "it reads")
	}
	r.stopWorkers()
	// This provider has no producer, and so no long poll but its wakes.
	writer := newRig(t, onStore(r.store), withoutWakes())
	for _, id := range ids {
		p, err := tokens.ProducerOn(r.ctx, writer.streams.Workflow(id), streambed.ProducerOptions{})
		require.NoError(t, err)
		require.NoError(t, failure(p.Append(r.ctx, "stuck")))
	}
	const retrySlots = 8
	r.eventually(func() bool {
		held, _ := seen.longPolls()
		return held <= retrySlots && !slices.ContainsFunc(ids, func(id string) bool {
			_, woken := sent.Load(id)
			return !woken
		})
	}, "each has had its first wake")
	require.Never(t, func() bool {
		held, _ := seen.longPolls()
		return held > retrySlots
	}, 3*time.Second, 10*time.Millisecond, "the retries keep to slots of their own")
}
