package provider_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// A tree has the code of each workflow in it, by role. The root's role is empty.
type tree map[string]func(workflow.Context) error

func (all tree) workflow(ctx workflow.Context, role string) error {
	role, _, _ = strings.Cut(role, "#")
	return all[role](ctx)
}

// spawn starts a child, whose id is its parent's, a slash and its role. Anything after a # only tells siblings apart.
func spawn(ctx workflow.Context, role string, options workflow.ChildWorkflowOptions) workflow.ChildWorkflowFuture {
	options.WorkflowID = workflow.GetInfo(ctx).WorkflowExecution.ID + "/" + role
	return workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, options), "wf", role)
}

func delegate(ctx workflow.Context, role string) workflow.ChildWorkflowFuture {
	return spawn(provider.ShareStream(ctx), role, workflow.ChildWorkflowOptions{})
}

// delegateForGood starts a sub-agent that outlives its parent, and waits until it has started.
func delegateForGood(ctx workflow.Context, role string) error {
	options := workflow.ChildWorkflowOptions{ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON}
	return spawn(provider.ShareStream(ctx), role, options).GetChildWorkflowExecution().Get(ctx, nil)
}

// say publishes each value in a task of its own.
func say(ctx workflow.Context, values ...string) error {
	for i, value := range values {
		if i > 0 {
			nextTask(ctx)
		}
		if err := tokens.Publish(ctx, value); err != nil {
			return err
		}
	}
	return nil
}

// of returns the rig with a descendant for its workflow.
func (r *rig) of(path string) *rig {
	descendant := *r
	descendant.queue += "/" + path
	return &descendant
}

func (r *rig) run() client.WorkflowRun { return r.client.GetWorkflow(r.ctx, r.queue, "") }

// replayTree replays under the workflow's own id, which its children's ids start with.
func (r *rig) replayTree(wf any) error {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{r.streams}})
	require.NoError(r.t, err)
	replayer.RegisterWorkflowWithOptions(wf, workflow.RegisterOptions{Name: "wf"})
	return replayer.ReplayWorkflowHistoryWithOptions(silent, r.history(""), worker.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: r.queue}})
}

// awaitToken waits until the stream has a value.
func (r *rig) awaitToken(value string) {
	r.t.Helper()
	for record, err := range tokens.Subscribe(r.ctx, r.stream()) {
		require.NoError(r.t, err)
		if record.Value == value {
			return
		}
	}
	require.Fail(r.t, "the stream closed without "+value)
}

// authors waits for the stream to end, and returns each record and notice after the path of its workflow.
func (r *rig) authors() (all []string) {
	for _, record := range collect(r.t, tokens.Subscribe(r.ctx, r.stream())) {
		all = append(all, strings.TrimPrefix(record.Workflow(), r.queue)+" "+show(record))
	}
	return all
}

func TestSubAgentsShareTheStream(t *testing.T) {
	t.Parallel()
	local := func(ctx workflow.Context) workflow.Context {
		return workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: patience})
	}
	all := tree{
		"": func(ctx workflow.Context) error {
			must(say(ctx, "plan"))
			must(delegate(ctx, "child").Get(ctx, nil))
			must(spawn(ctx, "apart", workflow.ChildWorkflowOptions{}).Get(ctx, nil))
			return say(ctx, "done")
		},
		"child": func(ctx workflow.Context) error {
			if workflow.GetInfo(ctx).ContinuedExecutionRunID != "" {
				return errors.Join(say(ctx, "continued"), tokens.Finish(ctx))
			}
			must(errors.Join(say(ctx, "thinking"), provider.SetPolicy(ctx, streambed.Policy{MaxRecords: 1})))
			must(act(ctx, []string{"token"}).Get(ctx, nil))
			must(workflow.ExecuteLocalActivity(local(ctx), sendAll, []string{"local"}).Get(ctx, nil))
			must(spawn(ctx, "grandchild", workflow.ChildWorkflowOptions{}).Get(ctx, nil))
			must(say(ctx, "summing up"))
			return workflow.NewContinueAsNewError(ctx, "wf", "child")
		},
		"grandchild": func(ctx workflow.Context) error { return say(ctx, "deep") },
		"apart":      func(ctx workflow.Context) error { return say(ctx, "its own") },
	}
	// This codec has a key for each workflow.
	r := newRig(t, encrypted()).serve(all.workflow, sendAll)
	require.NoError(t, r.start("").Get(r.ctx, nil))
	require.Equal(t, []string{
		" plan", "/child thinking", "/child token", "/child local", "/child/grandchild deep", "/child summing up",
		"/child continued", "/child <finish>", " done",
	}, r.authors())
	require.Equal(t, []string{"its own"}, r.of("apart").told())
	require.Empty(t, r.of("child").told())
	records := collect(t, tokens.Subscribe(r.ctx, r.stream()))
	require.Equal(t, 1, len(slices.DeleteFunc(records, func(record provider.Record[string]) bool { return !record.ByActivity("5") })))
	r.eventually(func() bool { return r.of("child").describe().OpenWork == 0 }, "all the child's work has its verdict")
}

func TestParallelSubAgents(t *testing.T) {
	t.Parallel()
	const agents, steps = 12, 5
	var read []string
	all := tree{
		"": func(ctx workflow.Context) error {
			var futures []workflow.Future
			for i := range agents {
				futures = append(futures, delegate(ctx, fmt.Sprint("child#", i)))
			}
			reader := tokens.Reader(ctx).Pace(50 * time.Millisecond)
			read = nil
			for _, future := range futures {
				for record, err := range reader.Until(ctx, future) {
					must(err)
					read = append(read, record.Workflow()+" "+record.Value)
				}
			}
			return nil
		},
		"child": func(ctx workflow.Context) error { return say(ctx, numbered("step", steps)...) },
	}
	r := newRig(t).serve(all.workflow)
	require.NoError(t, r.start("").Get(r.ctx, nil))
	byAgent := map[string][]string{}
	var subscribed []string
	for _, record := range collect(t, tokens.Subscribe(r.ctx, r.stream())) {
		byAgent[record.Workflow()] = append(byAgent[record.Workflow()], record.Value)
		subscribed = append(subscribed, record.Workflow()+" "+record.Value)
	}
	require.Len(t, byAgent, agents)
	for agent, values := range byAgent {
		require.Equal(t, numbered("step", steps), values, agent)
	}
	require.Equal(t, subscribed, read, "the parent has read all by the time that it has every result")
	require.NoError(t, r.replayTree(all.workflow))
	require.Equal(t, subscribed, read)
}

func TestASubAgentsRecordsFollowItsOutcome(t *testing.T) {
	t.Parallel()
	twice := workflow.ChildWorkflowOptions{RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond, MaximumAttempts: 2}}
	parent := func(options workflow.ChildWorkflowOptions) func(workflow.Context) error {
		return func(ctx workflow.Context) error {
			_ = spawn(provider.ShareStream(ctx), "child", options).Get(ctx, nil) // The stream says how it ended.
			return say(ctx, "next")
		}
	}
	waits := func(ctx workflow.Context) error {
		must(say(ctx, "half"))
		return workflow.Await(ctx, func() bool { return false })
	}

	t.Run("retry", func(t *testing.T) {
		t.Parallel()
		all := tree{"": parent(twice), "child": func(ctx workflow.Context) error {
			attempt := fmt.Sprint(workflow.GetInfo(ctx).Attempt)
			must(errors.Join(act(ctx, []string{"token" + attempt}).Get(ctx, nil), spawn(ctx, "leaf#"+attempt, workflow.ChildWorkflowOptions{}).Get(ctx, nil)))
			must(say(ctx, "own"+attempt))
			if attempt == "1" {
				return errors.New("failed")
			}
			return nil
		}, "leaf": func(ctx workflow.Context) error {
			_, attempt, _ := strings.Cut(workflow.GetInfo(ctx).WorkflowExecution.ID, "#")
			return say(ctx, "leaf"+attempt)
		}}
		r := newRig(t).serve(all.workflow, sendAll)
		r.start("")
		r.stands("token2", "leaf2", "own2", "next")
		require.Equal(t, []string{"token1", "leaf1", "own1", "<superseded>", "<superseded>", "<superseded>", "token2", "leaf2", "own2", "next"}, r.told())
	})

	t.Run("a retry that publishes nothing", func(t *testing.T) {
		t.Parallel()
		all := tree{"": parent(twice), "child": func(ctx workflow.Context) error {
			if workflow.GetInfo(ctx).Attempt > 1 {
				return nil
			}
			return errors.Join(say(ctx, "draft"), errors.New("failed"))
		}}
		r := newRig(t).serve(all.workflow)
		r.start("")
		require.Equal(t, []string{"/child draft", "/child <superseded>", " next"}, r.authors())
	})

	t.Run("failure", func(t *testing.T) {
		t.Parallel()
		all := tree{"": parent(workflow.ChildWorkflowOptions{}), "child": func(ctx workflow.Context) error {
			if workflow.GetInfo(ctx).ContinuedExecutionRunID == "" {
				must(say(ctx, "first run"))
				return workflow.NewContinueAsNewError(ctx, "wf", "child")
			}
			return errors.Join(say(ctx, "last words"), errors.New("failed"))
		}}
		r := newRig(t).serve(all.workflow)
		r.start("")
		require.Equal(t, []string{"first run", "last words", "<failed>", "next"}, r.told())
	})

	t.Run("termination, below another sub-agent", func(t *testing.T) {
		t.Parallel()
		all := tree{"": func(ctx workflow.Context) error { return delegate(ctx, "middle").Get(ctx, nil) }, "middle": parent(workflow.ChildWorkflowOptions{}), "child": waits}
		r := newRig(t).serve(all.workflow)
		r.start("")
		r.awaitToken("half")
		require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.of("middle/child").queue, "", "test"))
		require.Equal(t, []string{"half", "<terminated>", "next"}, r.told())
	})

	t.Run("cancellation fences its activity", func(t *testing.T) {
		t.Parallel()
		refused := make(chan error, 1)
		endless := func(ctx context.Context) error {
			p, err := tokens.Producer(ctx)
			for err == nil {
				_, err = p.Append(ctx, "token")
			}
			refused <- err
			return err
		}
		all := tree{"": func(ctx workflow.Context) error {
			turn, stop := workflow.WithCancel(ctx)
			child := delegate(turn, "child")
			awaitSignal(ctx, "stop")
			stop()
			_ = child.Get(ctx, nil) // It is the cancellation.
			must(say(ctx, "next"))
			return idle(ctx)
		}, "child": func(ctx workflow.Context) error {
			must(say(ctx, "half"))
			return act(ctx).Get(ctx, nil)
		}}
		r := newRig(t).serve(all.workflow, endless)
		r.start("")
		r.awaitToken("token")
		r.signal("stop")
		require.ErrorAs(t, <-refused, new(*streambed.AbortedError))
		r.signal("stop")
		require.Equal(t, []string{"half", "token", "<canceled>", "next"}, slices.Compact(r.told()))
	})

	t.Run("reset", func(t *testing.T) {
		t.Parallel()
		all := tree{"": parent(workflow.ChildWorkflowOptions{}), "child": func(ctx workflow.Context) error {
			must(say(ctx, "kept", "also kept", "again"))
			return idle(ctx)
		}}
		r := newRig(t).serve(all.workflow)
		r.start("")
		r.awaitToken("again")
		child := r.of("child")
		awaitTold := func(count int) {
			r.eventually(func() bool { return r.describe().End == int64(count) }, "the reset run publishes")
		}
		// The second reset goes back into what the first one copied.
		second := child.reset(child.run().GetRunID(), 3)
		awaitTold(4)
		child.reset(second, 2)
		awaitTold(6)
		child.signal("stop")
		require.NoError(t, child.run().Get(r.ctx, nil))
		// Whether a parent hears of a child that was reset depends on the server's settings.
		_ = r.client.TerminateWorkflow(r.ctx, r.queue, "", "test")
		require.Equal(t, []string{"kept", "also kept", "again"}, r.fold(streambed.Beginning())[:3])
		require.NotContains(t, r.fold(streambed.Beginning())[3:], "again")
		require.NotContains(t, r.told(), "<terminated>")
	})

	t.Run("the parent's retry", func(t *testing.T) {
		t.Parallel()
		all := tree{"": func(ctx workflow.Context) error {
			if workflow.GetInfo(ctx).Attempt > 1 {
				must(say(ctx, "second try"))
				return idle(ctx)
			}
			must(delegateForGood(ctx, "child"))
			awaitSignal(ctx, "fail")
			return errors.New("failed")
		}, "child": func(ctx workflow.Context) error {
			must(say(ctx, "undone"))
			awaitSignal(ctx, "go")
			if err := say(ctx, "late"); !errors.As(err, new(*streambed.AbortedError)) {
				return fmt.Errorf("a late publish gave %w", err)
			}
			return nil
		}}
		r := newRig(t).serve(all.workflow)
		r.startWith(client.StartWorkflowOptions{RetryPolicy: twice.RetryPolicy}, "")
		r.awaitToken("undone")
		r.signal("fail")
		r.awaitToken("second try")
		r.of("child").signal("go")
		require.NoError(t, r.of("child").run().Get(r.ctx, nil))
		r.signal("stop")
		r.stands("second try")
	})
}

func TestASubAgentOutlivesTheStream(t *testing.T) {
	t.Parallel()
	isClosed := func(what string, err error) error {
		if !errors.Is(err, streambed.ErrStreamClosed) {
			return fmt.Errorf("%s gave %w", what, err)
		}
		return nil
	}
	all := tree{"": func(ctx workflow.Context) error {
		must(delegateForGood(ctx, "child"))
		return idle(ctx)
	}, "child": func(ctx workflow.Context) error {
		must(say(ctx, "in time"))
		awaitSignal(ctx, "go")
		failures := isClosed("Publish", say(ctx, "late"))
		nextTask(ctx)
		var err error
		for reader := decisions.Reader(ctx); err == nil; {
			_, err = reader.Next(ctx)
		}
		failures = errors.Join(failures, isClosed("Next", err), isClosed("Finish", tokens.Finish(ctx)))
		if failure, ok := errors.AsType[*temporal.ApplicationError](act(ctx, []string{"late"}).Get(ctx, nil)); !ok || failure.Type() != "StreamClosed" {
			return fmt.Errorf("the activity gave %w", failure)
		}
		return errors.Join(failures, spawn(ctx, "grandchild", workflow.ChildWorkflowOptions{}).Get(ctx, nil))
	}, "grandchild": func(ctx workflow.Context) error { return isClosed("Publish", say(ctx, "late")) }}
	for name, end := range map[string]func(*rig){
		"completed":  func(r *rig) { r.signal("stop") },
		"terminated": func(r *rig) { require.NoError(r.t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test")) },
		"erased": func(r *rig) {
			_, err := r.store.Erase(r.ctx, streambed.EraseRequest{Owner: streambed.OwnerWorkflow, Namespace: r.namespace(), ID: r.queue})
			require.NoError(r.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).serve(all.workflow, sendAll)
			r.start("")
			r.awaitToken("in time")
			id := r.describe().ID
			end(r)
			r.eventually(func() bool {
				info, err := r.store.Describe(r.ctx, id)
				return info.Closed != "" || err != nil
			}, "the stream closes with nobody reading it")
			child := r.of("child")
			child.signal("go")
			require.NoError(t, child.run().Get(r.ctx, nil))
			require.Zero(t, child.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_FAILED))
			require.NoError(t, child.replayTree(func(ctx workflow.Context, role string) error {
				must(all.workflow(ctx, role))
				return nil
			}))
		})
	}
}

// Each publish that was not refused is in the stream that readers saw end, however the close and the stages fall.
func TestBusySubAgentsMeetTheClose(t *testing.T) {
	t.Parallel()
	const agents = 6
	wf := func(ctx workflow.Context, role string) (published int, _ error) {
		if role == "" {
			for i := range agents {
				must(delegateForGood(ctx, fmt.Sprint("child#", i)))
			}
			return 0, errors.Join(idle(ctx), say(ctx, "last"))
		}
		for ; ; published++ {
			if err := say(ctx, "more"); errors.Is(err, streambed.ErrStreamClosed) {
				return published, nil
			}
			// This begins the next task sooner than a timer would.
			_ = workflow.SignalExternalWorkflow(ctx, "nobody", "", "nothing", nil).Get(ctx, nil)
		}
	}
	for name, end := range map[string]func(*rig){
		"by a task":      func(r *rig) { r.signal("stop") },
		"by termination": func(r *rig) { require.NoError(r.t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test")) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).serve(wf)
			r.start("")
			seen := map[string]int{}
			for record, err := range tokens.Subscribe(r.ctx, r.stream()) {
				require.NoError(t, err)
				if record.Kind != streambed.Data {
					continue
				}
				seen[record.Workflow()]++
				if len(seen) == agents && seen[record.Workflow()] == 1 && record.Workflow() != "" {
					end(r)
				}
			}
			for i := range agents {
				child := r.of(fmt.Sprint("child#", i))
				require.Equal(t, seen[child.queue], result[int](r, child.run()))
			}
		})
	}
}

func TestASubAgentReadsTheSharedStream(t *testing.T) {
	t.Parallel()
	var read []string
	child := func(ctx workflow.Context) error {
		read = take(ctx, decisions.Reader(ctx), 1)
		must(say(ctx, "before"))
		reader := tokens.Reader(ctx, streambed.End())
		for record, err := range reader.Until(ctx, act(ctx)) {
			must(err)
			read = append(read, show(record))
		}
		log := watch(ctx)
		must(errors.Join(log.Truncate(ctx, 1), say(ctx, "after"), log.Flush(ctx)))
		read = append(read, listed(tokens.Snapshot(ctx, log, log.EndOffset()-1)))
		return nil
	}
	all := tree{"child": child, "": func(ctx workflow.Context) error {
		return errors.Join(decisions.Publish(ctx, "your task"), delegate(ctx, "child").Get(ctx, nil))
	}}
	retried := func(ctx context.Context) error {
		if activity.GetInfo(ctx).Attempt == 1 {
			return errors.Join(sendAll(ctx, []string{"draft"}), errors.New("try again"))
		}
		return nil
	}
	r := newRig(t).serve(all.workflow, retried)
	require.NoError(t, r.start("").Get(r.ctx, nil))
	live := read
	require.Equal(t, []string{"your task", "draft", "<superseded>"}, live[:3])
	require.Contains(t, live[3], "after")
	require.Zero(t, r.describe().Base, "only its owner truncates a stream")
	require.NoError(t, r.of("child").replay("", all.workflow))
	require.Equal(t, live, read)
}

// The dead worker's task would not time out within the test, so only settling lets the sibling's records through.
func TestADeadSubAgentHoldsUpNoSibling(t *testing.T) {
	t.Parallel()
	patient := workflow.ChildWorkflowOptions{WorkflowTaskTimeout: 2 * time.Minute}
	all := tree{"": func(ctx workflow.Context) error {
		doomed := spawn(provider.ShareStream(ctx), "doomed", patient)
		awaitSignal(ctx, "go")
		return errors.Join(delegate(ctx, "sibling").Get(ctx, nil), doomed.Get(ctx, nil))
	}, "doomed": func(ctx workflow.Context) error {
		return say(ctx, "doomed")
	}, "sibling": func(ctx workflow.Context) error { return say(ctx, "sibling") }}
	if args := role(); len(args) > 0 {
		r := crashingRig(t, args).serve(all.workflow)
		require.NoError(t, r.startWith(client.StartWorkflowOptions{WorkflowTaskTimeout: 2 * time.Second}, "").Get(r.ctx, nil))
		return
	}
	for _, point := range []string{"after the stage", "before the promotion"} {
		t.Run(point, func(t *testing.T) {
			t.Parallel()
			dir, queue := crash(t, "TestADeadSubAgentHoldsUpNoSibling", point, "doomed")
			r := newRig(t, inDir(dir), onQueue(queue)).serve(all.workflow)
			r.signal("go")
			require.ElementsMatch(t, []string{"/doomed doomed", "/sibling sibling"}, r.authors())
		})
	}
}
