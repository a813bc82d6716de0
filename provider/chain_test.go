package provider_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// runs returns a chain's run ids in order.
func (r *rig) runs(first string) (ids []string) {
	for id := first; id != ""; {
		events := r.history(id).GetEvents()
		ids, id = append(ids, id), events[len(events)-1].GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId()
	}
	return ids
}

func TestContinueAsNewCarriesOffsets(t *testing.T) {
	t.Parallel()
	const rollovers, perRun = 20, 10
	sent := numbered("t", (rollovers+1)*perRun)
	var mu sync.Mutex
	offsets := map[string][4]int64{}
	// It takes no argument at all: each run echoes the next few tokens, and the last token ends the chain.
	wf := func(ctx workflow.Context) error {
		log := watch(ctx)
		base, end := log.BaseOffset(), log.EndOffset()
		if workflow.GetInfo(ctx).ContinuedExecutionRunID == "" {
			must(errors.Join(provider.SetPolicy(ctx, streambed.Policy{MaxRecords: 1000}), log.Truncate(ctx, 1)))
		}
		read := take(ctx, tokens.Reader(ctx, provider.Resume().SkipTruncated()), perRun+int(1-base))
		for _, value := range read[1-base:] {
			must(decisions.Publish(ctx, value))
		}
		mu.Lock()
		defer mu.Unlock()
		if offsets[workflow.GetInfo(ctx).WorkflowExecution.RunID] = [4]int64{base, end, log.BaseOffset(), log.EndOffset()}; slices.Contains(read, sent[len(sent)-1]) {
			return nil
		}
		return workflow.NewContinueAsNewError(ctx, "wf")
	}
	r := newLiveRig(t)
	r.append("truncated")
	readers := []func() ([]string, error){r.subscribe(r.stream(), streambed.End()), r.subscribe(r.stream(), streambed.End())}
	identity := streambed.ProducerOptions{ID: "live"}
	producer := r.producer(identity)
	// The first run's reader starts at the base of its task's commit, before that task truncates.
	firstRun := r.serve(func(ctx workflow.Context) error { return wf(ctx) }).start().GetRunID()
	var cursors []streambed.Cursor
	for _, value := range sent {
		cursor, err := producer.Append(r.ctx, value)
		require.NoError(t, err)
		cursors = append(cursors, cursor)
		time.Sleep(5 * time.Millisecond)
	}
	for _, wait := range readers {
		r.ends(wait, sent...)
	}
	require.Equal(t, sent, shown(collect(t, decisions.Subscribe(r.ctx, r.stream()))), "each run resumes where the last stopped")
	for i, record := range collect(t, r.stream().Subscribe(r.ctx, streambed.Beginning())) {
		require.EqualValues(t, i+1, record.Offset)
	}
	info := r.describe()
	require.Equal(t, []any{int64(1), streambed.Policy{MaxRecords: 1000}, firstRun}, []any{info.Base, info.Policy, info.Name.Run})
	again, err := r.producer(identity).Append(r.ctx, sent[:5]...)
	require.NoError(t, err)
	require.Equal(t, cursors[4], again, "a repeat of what was sent many runs ago")

	runs := r.runs(firstRun)
	require.Len(t, runs, rollovers+1)
	r.stopWorkers()
	for i, id := range runs {
		if i > 0 {
			require.GreaterOrEqual(t, offsets[id][0], offsets[runs[i-1]][2], "base")
			require.GreaterOrEqual(t, offsets[id][1], offsets[runs[i-1]][3], "end")
		}
		require.NoError(t, r.replay(id, wf))
		require.Equal(t, sent[i*perRun:][:perRun], shown(collect(t, decisions.Subscribe(r.ctx, r.stream().OnlyRun(id)))), "run %d alone", i)
	}
}

func TestResumeIsNotOvertakenByOtherTopics(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context, run int) ([]string, error) {
		reader := decisions.Reader(ctx, provider.Resume())
		if run == 2 {
			must(decisions.Publish(ctx, "rare"))
			return take(ctx, reader, 1), nil
		}
		must(provider.SetPolicy(ctx, streambed.Policy{MaxRecords: 5}))
		must(act(ctx, numbered("t", 100)).Get(ctx, nil))
		for _, value := range numbered("last task", 20) {
			must(tokens.Publish(ctx, value))
		}
		return nil, workflow.NewContinueAsNewError(ctx, "wf", run+1)
	}, sendAll)
	require.Equal(t, []string{"rare"}, result[[]string](r, r.start(0)))
}

func TestHandlePinnedToOneRun(t *testing.T) {
	t.Parallel()
	r := newLiveRig(t)
	firstRun := r.serve(func(ctx workflow.Context, run int) error {
		must(tokens.Publish(ctx, fmt.Sprint("begin ", run)))
		must(idle(ctx))
		must(tokens.Publish(ctx, fmt.Sprint("end ", run)))
		return workflow.NewContinueAsNewError(ctx, "wf", run+1)
	}).start(1).GetRunID()
	r.eventually(func() bool { return r.describe().End == 1 }, "the first run begins")
	pinned := r.stream().OnlyRun(firstRun)
	wait, chain := r.subscribe(pinned, streambed.Beginning()), r.subscribe(r.stream().Run(firstRun), streambed.Beginning())
	producer, err := tokens.ProducerOn(r.ctx, pinned, streambed.ProducerOptions{})
	require.NoError(t, err)
	_, err = producer.Append(r.ctx, "during 1")
	require.NoError(t, err)

	r.signal("stop")
	r.ends(wait, "begin 1", "during 1", "end 1")
	_, err = producer.Append(r.ctx, "too late")
	require.ErrorIs(t, err, streambed.ErrStreamClosed)
	_, err = first(tokens.Subscribe(r.ctx, pinned, streambed.Last(1)))
	require.ErrorIs(t, err, streambed.ErrInvalid)

	r.eventually(func() bool { return r.describe().End == 4 }, "the second run begins")
	wait = r.subscribe(r.stream().OnlyRun(r.describe().Run), streambed.Beginning())
	require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test"))
	r.ends(wait, "begin 2")
	r.ends(chain, "begin 1", "during 1", "end 1", "begin 2")
}

// reset resets a run to its nth completed task, which then runs again, and returns the new run.
func (r *rig) reset(runID string, nth int) string {
	var finished []int64
	for _, event := range r.history(runID).GetEvents() {
		if event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			finished = append(finished, event.GetEventId())
		}
	}
	resp, err := r.client.ResetWorkflowExecution(r.ctx, &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: temporalServer.Namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: r.queue, RunId: runID},
		WorkflowTaskFinishEventId: finished[(nth-1+len(finished))%len(finished)], Reason: "test",
	})
	require.NoError(r.t, err)
	return resp.GetRunId()
}

// survivors is what a reader that heeds the notices is left with of the workflow's own records.
func (r *rig) survivors(stream provider.Stream) (values []string, notices []int64) {
	var kept []provider.Record[string]
	for _, record := range collect(r.t, decisions.Subscribe(r.ctx, stream)) {
		if record.Kind == streambed.Superseded && record.Producer == "" {
			kept, notices = slices.DeleteFunc(kept, func(old provider.Record[string]) bool { return old.Offset >= record.From }), append(notices, record.From)
		} else {
			kept = append(kept, record)
		}
	}
	return shown(kept), notices
}

func TestResetAndRetry(t *testing.T) {
	t.Parallel()
	t.Run("retry", func(t *testing.T) {
		t.Parallel()
		r := newLiveRig(t)
		r.append("a", "b")
		live := r.subscribe(r.stream(), streambed.Beginning())
		r.serve(func(ctx workflow.Context, continued bool) error {
			attempt := workflow.GetInfo(ctx).Attempt
			must(decisions.Publish(ctx, fmt.Sprint(take(ctx, tokens.Reader(ctx, provider.Resume()), 1)[0], attempt)))
			if !continued {
				return workflow.NewContinueAsNewError(ctx, "wf", true)
			} else if attempt < 3 {
				return errors.New("try again")
			}
			return nil
		}).startWith(client.StartWorkflowOptions{RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond}}, false)

		r.ends(live, "a", "b", "<superseded>", "<superseded>")
		require.Equal(t, []string{"a", "b", "a1", "b1", "<superseded>", "b2", "<superseded>", "b3"}, r.all(streambed.Beginning()))
		values, notices := r.survivors(r.stream())
		require.Equal(t, []string{"a1", "b3"}, values)
		require.Equal(t, []int64{3, 4}, notices)
	})

	t.Run("retry after an attempt that completed no task", func(t *testing.T) {
		t.Parallel()
		r := newRig(t).serve(func(ctx workflow.Context) error {
			attempt := workflow.GetInfo(ctx).Attempt
			if must(decisions.Publish(ctx, fmt.Sprint("attempt ", attempt))); attempt == 1 {
				return errors.New("try again")
			} else if attempt == 2 {
				panic("this attempt times out")
			}
			return nil
		})
		r.startWith(client.StartWorkflowOptions{WorkflowRunTimeout: 4 * time.Second, RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond}})
		values, _ := r.survivors(r.stream())
		require.Equal(t, []string{"attempt 3"}, values)
	})

	t.Run("reset", func(t *testing.T) {
		t.Parallel()
		r := newRig(t)
		r.appendApart("read")
		names := map[string]string{}
		var mu sync.Mutex
		wf := func(ctx workflow.Context) error {
			mu.Lock()
			run := workflow.GetInfo(ctx).WorkflowExecution.RunID
			if names[run] == "" {
				names[run] = fmt.Sprint(" by run ", len(names)+1)
			}
			name := names[run]
			mu.Unlock()
			reader := tokens.Reader(ctx)
			read := take(ctx, reader, 1)[0][:4]
			reader.Close()
			for _, step := range []string{"one", "two", "three"} {
				must(decisions.Publish(ctx, read+" "+step+name))
				nextTask(ctx)
			}
			return nil
		}
		original := r.serve(wf).start()
		require.NoError(t, original.Get(r.ctx, nil))
		// What the first run read is hidden and reclaim has run, so only its pin lets the reset replay.
		require.NoError(t, r.stream().Truncate(r.ctx, 1))
		r.onDisk(r.describe().ID)
		require.Equal(t, streambed.Completed, r.describe().Closed)

		r.stopWorkers()
		second := r.reset(original.GetRunID(), 2)
		require.Empty(t, r.describe().Closed, "a reset reopens the stream before its first task")
		r.serve(wf)
		values, notices := r.survivors(r.stream())
		require.Equal(t, []string{"read one by run 1", "read two by run 2", "read three by run 2"}, values)
		require.Equal(t, []int64{2}, notices)
		require.EqualValues(t, 6, r.describe().End, "nothing from before the reset point is published again")

		// A reset of the reset, back into the part that the first run wrote, with nobody looking until it is over.
		third := r.reset(second, 2)
		require.NoError(t, r.client.GetWorkflow(r.ctx, r.queue, third).Get(r.ctx, nil))
		values, notices = r.survivors(r.stream())
		require.Equal(t, []string{"read one by run 1", "read two by run 3", "read three by run 3"}, values)
		require.Equal(t, []int64{2, 2}, notices)
		r.stopWorkers()
		for _, id := range []string{original.GetRunID(), second, third} {
			require.NoError(t, r.replay(id, wf))
		}
	})

	t.Run("reset of a run that is reading", func(t *testing.T) {
		t.Parallel()
		wf := decider(streambedSubject{})
		r := newRig(t).serve(wf)
		original := r.start().GetRunID()
		for i, value := range []string{"a", "b", "c"} {
			r.append(value)
			r.awaitRead(i + 1)
		}
		r.reset(original, 3)
		r.eventually(func() bool { return r.describe().End >= 8 }, "the new run decides again")
		r.append("end")
		values, _ := r.survivors(r.stream())
		require.Equal(t, []string{"saw a", "saw b", "saw c", "saw ", "saw end"}, values, "the workflow's own reader gets the notice too")
		require.NoError(t, r.replay("", wf))
	})

	t.Run("cron", func(t *testing.T) {
		t.Parallel()
		r := newRig(t).serve(func(ctx workflow.Context) error {
			return tokens.Publish(ctx, workflow.GetInfo(ctx).WorkflowExecution.RunID)
		})
		r.startWith(client.StartWorkflowOptions{CronSchedule: "@every 1s"})
		runs := map[string]bool{}
		for record, err := range tokens.Subscribe(r.ctx, r.stream()) {
			require.NoError(t, err)
			require.Equal(t, streambed.Data, record.Kind)
			if runs[record.Value] = true; len(runs) == 3 {
				require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test"))
			}
		}
		require.GreaterOrEqual(t, len(runs), 3)
	})
}

func TestWorkflowIDReuse(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context, name string, continued bool) (streambed.Name, error) {
		must(tokens.Publish(ctx, name))
		if !continued {
			return streambed.Name{}, workflow.NewContinueAsNewError(ctx, "wf", name, true)
		}
		return provider.StreamName(ctx), idle(ctx)
	})
	oldRun := r.start("old", false).GetRunID()
	r.eventually(func() bool { return r.describe().End == 2 }, "the old chain publishes")
	oldProducer, oldRuns := r.producer(streambed.ProducerOptions{}), r.runs(oldRun)

	// The old reader is slow: it looks again only when the id has been taken over.
	var read []provider.Record[string]
	var current client.WorkflowRun
	for record, err := range tokens.Subscribe(r.ctx, r.stream()) {
		require.NoError(t, err)
		if read = append(read, record); current == nil {
			current = r.startWith(client.StartWorkflowOptions{WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING}, "new", true)
			r.eventually(func() bool { return r.describe().End == 1 }, "the new chain publishes")
		}
	}
	require.Equal(t, []string{"old", "old"}, shown(read))
	_, err := oldProducer.Append(r.ctx, "late")
	require.ErrorIs(t, err, streambed.ErrStreamClosed)
	_, err = first(tokens.Subscribe(r.ctx, r.stream(), streambed.After(read[0].Cursor)))
	require.ErrorIs(t, err, streambed.ErrForeignCursor)

	for _, id := range oldRuns {
		require.Equal(t, []string{"old", "old"}, shown(collect(t, tokens.Subscribe(r.ctx, r.stream().Run(id)))))
	}
	old, err := r.stream().Run(oldRun).Describe(r.ctx)
	require.NoError(t, err)
	require.Equal(t, streambed.Terminated, old.Closed)
	_, err = r.stream().Run("00000000-0000-4000-8000-000000000000").Latest(r.ctx)
	require.ErrorIs(t, err, streambed.ErrNotFound)

	r.signal("stop")
	ref := result[streambed.Name](r, current)
	require.Equal(t, []string{"new"}, shown(collect(t, tokens.Subscribe(r.ctx, r.streams.Stream(ref)))))

	// A reset brings the old chain back, with its own stream.
	r.reset(oldRuns[1], 1)
	r.signal("stop")
	require.Equal(t, []string{"old", "old", "<superseded>", "old"}, r.all(streambed.Beginning()))
	require.Equal(t, []string{"new"}, shown(collect(t, tokens.Subscribe(r.ctx, r.streams.Stream(ref)))))
}

func TestEveryWayToClose(t *testing.T) {
	t.Parallel()
	for outcome, end := range map[streambed.Outcome]func(context.Context, client.Client, string) error{
		streambed.Completed: func(ctx context.Context, c client.Client, id string) error {
			return c.SignalWorkflow(ctx, id, "", "end", "")
		},
		streambed.Failed: func(ctx context.Context, c client.Client, id string) error {
			return c.SignalWorkflow(ctx, id, "", "end", "no")
		},
		streambed.Canceled: func(ctx context.Context, c client.Client, id string) error { return c.CancelWorkflow(ctx, id, "") },
		streambed.Terminated: func(ctx context.Context, c client.Client, id string) error {
			return c.TerminateWorkflow(ctx, id, "", "test")
		},
		streambed.TimedOut: func(context.Context, client.Client, string) error { return nil },
	} {
		for _, reading := range []bool{true, false} {
			t.Run(fmt.Sprint(outcome, " with a reader ", reading), func(t *testing.T) {
				t.Parallel()
				r := newLiveRig(t)
				options := client.StartWorkflowOptions{RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1}}
				if outcome == streambed.TimedOut {
					options.WorkflowExecutionTimeout = 5 * time.Second
				}
				producer := r.producer(streambed.ProducerOptions{})
				_, err := producer.Append(r.ctx, "early")
				require.NoError(t, err)
				run := r.serve(func(ctx workflow.Context) (err error) {
					must(tokens.Publish(ctx, "last"))
					var failure string
					workflow.NewSelector(ctx).AddReceive(ctx.Done(), func(workflow.ReceiveChannel, bool) { err = ctx.Err() }).
						AddReceive(workflow.GetSignalChannel(ctx, "end"), func(c workflow.ReceiveChannel, _ bool) { c.Receive(ctx, &failure) }).Select(ctx)
					if failure != "" {
						return errors.New(failure)
					}
					return err
				}).startWith(options)
				r.awaitEvent(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, "")
				if reading {
					defer r.ends(r.subscribe(r.stream(), streambed.Beginning()), "early", "last")
				}
				require.NoError(t, end(r.ctx, r.client, r.queue))
				_ = run.Get(r.ctx, nil)

				r.eventually(func() bool { return r.stored().Closed == outcome }, "the stream closes with nobody asking")
				_, err = producer.Append(r.ctx, "late")
				require.ErrorIs(t, err, streambed.ErrStreamClosed)
				require.Equal(t, outcome, r.describe().Closed)
			})
		}
	}
}

func TestHooks(t *testing.T) {
	t.Parallel()
	if !uncached(t) {
		return
	}
	r := newRig(t, withProvider(provider.WithHooks(provider.Hooks{
		Start: func(ctx workflow.Context) { must(tokens.Publish(ctx, "start")) },
		Finish: func(ctx workflow.Context, err error) {
			must(tokens.Publish(ctx, fmt.Sprint("finish: ", workflow.IsContinueAsNewError(err), " ", err != nil)))
		},
	})))
	// With no cache, every task ends in an eviction.
	r.serve(func(ctx workflow.Context, continued bool) error {
		if nextTask(ctx); !continued {
			return workflow.NewContinueAsNewError(ctx, "wf", true)
		} else if workflow.GetInfo(ctx).Attempt == 1 {
			return errors.New("try again")
		}
		return nil
	}).startWith(client.StartWorkflowOptions{RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond}}, false)
	require.Equal(t, []string{
		"start", "finish: true true", "start", "finish: false true", "<superseded>", "start", "finish: false false",
	}, r.all(streambed.Beginning()))
}

func TestTwoResetsInARowSupersedeTheFirstRun(t *testing.T) {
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
