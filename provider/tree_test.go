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
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

var secondChance = &temporal.RetryPolicy{InitialInterval: time.Millisecond, MaximumAttempts: 2}

func (r *rig) awaitStart() {
	r.t.Helper()
	r.eventually(func() bool { return second(r.client.DescribeWorkflow(r.ctx, r.queue, "")) == nil }, "the workflow starts")
}

// outcomes returns each record's value and each Aborted notice's outcome, after the path of its workflow, until the stream ends.
func (r *rig) outcomes() (all []string) {
	for record, err := range tokens.Subscribe(r.ctx, r.stream()) {
		require.NoError(r.t, err)
		all = append(all, strings.TrimPrefix(record.Workflow(), r.queue)+" "+record.Value+string(record.Outcome))
	}
	return all
}

func TestReplacingASubAgentUndoesItsDescendants(t *testing.T) {
	t.Parallel()
	// The middle one's run id tells its two tries apart.
	middle := func(ctx workflow.Context, name string) {
		var run string
		must(workflow.SideEffect(ctx, func(ctx workflow.Context) any { return workflow.GetInfo(ctx).WorkflowExecution.RunID }).Get(&run))
		must(spawn(ctx, "child#"+name+run, workflow.ChildWorkflowOptions{}).Get(ctx, nil))
	}
	nameOf := func(ctx workflow.Context) string {
		_, name, _ := strings.Cut(workflow.GetInfo(ctx).WorkflowExecution.ID, "#")
		return name[:1]
	}
	below := func(all tree) tree {
		all[""] = func(ctx workflow.Context) error {
			spawn(provider.ShareStream(ctx), "middle", workflow.ChildWorkflowOptions{RetryPolicy: secondChance})
			return idle(ctx)
		}
		all["child"] = func(ctx workflow.Context) error {
			return spawn(ctx, "leaf", workflow.ChildWorkflowOptions{}).Get(ctx, nil)
		}
		all["leaf"] = func(ctx workflow.Context) error {
			return errors.Join(say(ctx, nameOf(ctx)), act(ctx, []string{nameOf(ctx) + "'s token"}).Get(ctx, nil))
		}
		return all
	}

	t.Run("retry", func(t *testing.T) {
		t.Parallel()
		all := below(tree{"middle": func(ctx workflow.Context) error {
			if middle(ctx, fmt.Sprint(workflow.GetInfo(ctx).Attempt)); workflow.GetInfo(ctx).Attempt == 1 {
				return errBroke
			}
			return say(ctx, "done")
		}})
		r := newRig(t).serve(all.workflow, sendAll)
		r.start("")
		r.awaitToken("done")
		r.signal("stop")
		r.stands("2", "2's token", "done")
	})

	t.Run("reset", func(t *testing.T) {
		t.Parallel()
		all := below(tree{"middle": func(ctx workflow.Context) error {
			middle(ctx, "a")
			nextTask(ctx)
			middle(ctx, "b")
			return say(ctx, "done")
		}})
		r := newRig(t).serve(all.workflow, sendAll)
		r.start("")
		r.awaitToken("done")
		replaced := r.of("middle")
		tasks := 0
		for _, event := range replaced.history("").GetEvents() {
			if event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
				tasks++
			} else if event.GetEventType() == enumspb.EVENT_TYPE_TIMER_FIRED {
				break
			}
		}
		replaced.reset(replaced.run().GetRunID(), tasks+1)
		require.NoError(t, replaced.run().Get(r.ctx, nil))
		r.signal("stop")
		r.stands("a", "a's token", "b", "b's token", "done")
	})
}

func TestASubAgentThatIsUndoneStartsNothingNew(t *testing.T) {
	t.Parallel()
	isRefused := func(ctx workflow.Context) error {
		if err := say(ctx, "late"); !errors.As(err, new(*streambed.AbortedError)) {
			return fmt.Errorf("a late publish gave %w", err)
		}
		return nil
	}
	for name, late := range map[string]func(workflow.Context) error{
		"its first publish": isRefused,
		"a run":             func(ctx workflow.Context) error { return workflow.NewContinueAsNewError(ctx, "wf", "late") },
		"a child": func(ctx workflow.Context) error {
			return spawn(ctx, "late", workflow.ChildWorkflowOptions{}).Get(ctx, nil)
		},
		"an activity": func(ctx workflow.Context) error {
			if failure, ok := errors.AsType[*temporal.ApplicationError](act(ctx, []string{"late"}).Get(ctx, nil)); !ok || failure.Type() != "StreamAborted" {
				return fmt.Errorf("the activity gave %w", failure)
			}
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			all := tree{"late": isRefused, "": func(ctx workflow.Context) error {
				if workflow.GetInfo(ctx).Attempt > 1 {
					return errors.Join(say(ctx, "second try"), idle(ctx))
				}
				must(delegateForGood(ctx, "child"))
				awaitSignal(ctx, "fail")
				return errBroke
			}, "child": func(ctx workflow.Context) error {
				if name != "its first publish" {
					must(say(ctx, "undone"))
				}
				awaitSignal(ctx, "go")
				return late(ctx)
			}}
			r := newRig(t).serve(all.workflow, sendAll)
			r.startWith(client.StartWorkflowOptions{RetryPolicy: secondChance}, "")
			child := r.of("child")
			if child.awaitStart(); name != "its first publish" {
				r.awaitToken("undone")
			}
			r.signal("fail")
			r.awaitToken("second try")
			child.signal("go")
			require.NoError(t, child.run().Get(r.ctx, nil))
			r.signal("stop")
			r.stands("second try")
		})
	}
}

func TestASubAgentOutlastsItsParentsRun(t *testing.T) {
	t.Parallel()
	all := tree{"": func(ctx workflow.Context) error {
		must(delegateForGood(ctx, "child"))
		return workflow.NewContinueAsNewError(ctx, "wf", "next")
	}, "next": func(ctx workflow.Context) error {
		if workflow.GetInfo(ctx).Attempt == 1 {
			return errBroke
		}
		return errors.Join(say(ctx, "second try"), idle(ctx), say(ctx, "last"))
	}, "child": func(ctx workflow.Context) error {
		awaitSignal(ctx, "go")
		return errors.Join(say(ctx, "kept"), idle(ctx))
	}}
	r := newRig(t).serve(all.workflow)
	r.startWith(client.StartWorkflowOptions{RetryPolicy: secondChance}, "")
	r.awaitToken("second try")
	r.of("child").signal("go")
	r.awaitToken("kept")
	r.signal("stop")
	r.stands("second try", "kept", "last")
	require.Contains(t, r.outcomes(), "/child ended")
}

func TestEveryEndOfASubAgentIsMarked(t *testing.T) {
	t.Parallel()
	halfway := func(ctx workflow.Context) error { return errors.Join(say(ctx, "half"), idle(ctx)) }

	t.Run("if only its activities have written", func(t *testing.T) {
		t.Parallel()
		all := tree{"": func(ctx workflow.Context) error {
			_ = delegate(ctx, "child").Get(ctx, nil) // The stream says how it ended.
			return say(ctx, "next")
		}, "child": func(ctx workflow.Context) error {
			return errors.Join(act(ctx, []string{"token"}).Get(ctx, nil), errBroke)
		}}
		r := newRig(t).serve(all.workflow, sendAll)
		r.start("")
		require.Equal(t, []string{"/child token", "/child failed", " next"}, r.outcomes())
	})

	t.Run("if no ancestor hears of it", func(t *testing.T) {
		t.Parallel()
		all := tree{"leaf": halfway, "": func(ctx workflow.Context) error {
			return errors.Join(delegate(ctx, "middle").Get(ctx, nil), idle(ctx))
		}, "middle": func(ctx workflow.Context) error {
			spawn(ctx, "leaf", workflow.ChildWorkflowOptions{})
			return idle(ctx)
		}}
		r := newRig(t).serve(all.workflow)
		r.start("")
		r.awaitToken("half")
		r.of("middle").signal("stop")
		record, err := first(tokens.Subscribe(r.ctx, r.stream(), streambed.At(1)))
		require.NoError(t, err)
		require.Equal(t, []any{r.queue + "/middle/leaf", streambed.Terminated}, []any{record.Workflow(), record.Outcome})
	})

	for name, end := range map[string]func(*rig){
		"a task":      func(r *rig) { r.signal("stop") },
		"termination": func(r *rig) { require.NoError(r.t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test")) },
	} {
		t.Run("ahead of a close by "+name, func(t *testing.T) {
			t.Parallel()
			all := tree{"child": halfway, "": func(ctx workflow.Context) error {
				must(errors.Join(delegateForGood(ctx, "child"), idle(ctx)))
				return provider.SetPolicy(ctx, streambed.Policy{})
			}}
			r := newRig(t).serve(all.workflow)
			r.start("")
			r.awaitToken("half")
			end(r)
			want := []string{"/child half", "/child ended"}
			require.Equal(t, want, r.outcomes())

			child := r.of("child")
			require.NoError(t, r.client.TerminateWorkflow(r.ctx, child.queue, "", "test"))
			require.Equal(t, streambed.Terminated, child.describe().Closed)
			require.Equal(t, want, r.outcomes(), "nothing follows the close")
		})
	}
}

// As in its own stream, a sub-agent can start an activity and then open a reader for that activity's records.
func TestASubAgentsReaderStartsWhereItsTaskLanded(t *testing.T) {
	t.Parallel()
	if !uncached(t) {
		return
	}
	for name, c := range map[string]struct {
		start streambed.Start
		want  []string
	}{
		"End":  {streambed.End(), []string{"after", "token"}},
		"Last": {streambed.Last(2), []string{"plan", "before", "after", "token"}},
	} {
		t.Run(name, func(t *testing.T) {
			var read []string
			all := tree{"": func(ctx workflow.Context) error {
				return errors.Join(say(ctx, "greeting", "plan"), delegate(ctx, "child").Get(ctx, nil))
			}, "child": func(ctx workflow.Context) error {
				must(errors.Join(say(ctx, "before"), decisions.Publish(ctx, "another topic")))
				workflow.Go(ctx, func(ctx workflow.Context) { must(say(ctx, "after")) })
				running := act(ctx)
				read = nil
				for record, err := range tokens.Reader(ctx, c.start).Until(ctx, running) {
					must(err)
					read = append(read, record.Value)
				}
				return watch(ctx).Flush(ctx)
			}}
			written := make(chan struct{})
			r := newRig(t, withWorker(worker.Options{DisableEagerActivities: true}), withNetwork(func(req *completion, send func() error) error {
				err := send()
				if req.GetForceCreateNewWorkflowTask() {
					<-written
				}
				return err
			}))
			r.serve(all.workflow, func(ctx context.Context) error {
				defer close(written)
				p, err := tokens.Producer(ctx)
				if err == nil {
					_, err = p.Append(ctx, "token")
				}
				return err
			})
			require.NoError(t, r.start("").Get(r.ctx, nil))
			require.Equal(t, c.want, read)
			require.NoError(t, r.of("child").replay("", all.workflow))
			require.Equal(t, c.want, read)
		})
	}
}

// Two providers stand for two processes. Each holds its completions until all are staged, so every task waits behind all before it.
func TestManySubAgentsCostAFewCallsEach(t *testing.T) {
	t.Parallel()
	const agents, callsEach = 40, 12
	var queues [2]string
	all := tree{"": func(ctx workflow.Context) (err error) {
		var futures []workflow.Future
		for i := range agents {
			futures = append(futures, spawn(provider.ShareStream(ctx), fmt.Sprint("child#", i), workflow.ChildWorkflowOptions{TaskQueue: queues[i%2]}))
		}
		for _, future := range futures {
			err = errors.Join(err, future.Get(ctx, nil))
		}
		return errors.Join(err, say(ctx, "done"))
	}, "child": func(ctx workflow.Context) error { return say(ctx, "finding") }}

	counted, counting := countCalls()
	arrived, release := make(chan struct{}, 2*agents), make(chan struct{})
	held := withNetwork(func(req *completion, send func() error) error {
		if strings.Contains(req.GetResourceId(), "child#") {
			arrived <- struct{}{}
			<-release
		}
		return send()
	})
	r := newRig(t, counting, held)
	other := newRig(t, counting, held, onStore(r.store))
	queues = [2]string{r.queue, other.queue}
	other.serve(all.workflow)
	run := r.serve(all.workflow).apart().start("")
	for range agents {
		<-arrived
	}
	close(release)
	require.NoError(t, run.Get(r.ctx, nil))
	r.stands(append(slices.Repeat([]string{"finding"}, agents), "done")...)
	byMethod, total := counted.take()
	require.Less(t, total, agents*callsEach, byMethod)
	require.Less(t, byMethod["GetWorkflowExecutionHistoryReverse"], agents*callsEach/2, "those who wait for a stage ask about it once between them")
}
