package sdkhooks_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

func TestTaskIDIsTheStartedEventLiveAndInAReplay(t *testing.T) {
	t.Parallel()
	var ids journal[int64]
	r := (&rig{workflow: func(ctx workflow.Context) error {
		ids.add(taskID(ctx))
		// Neither a command nor a local activity's marker begins another task.
		workflow.NewTimer(ctx, time.Hour)
		local := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: time.Minute})
		err := workflow.ExecuteLocalActivity(local, func(context.Context) error { return nil }).Get(ctx, nil)
		ids.add(taskID(ctx))
		for range 2 {
			awaitStep(ctx)
			ids.add(taskID(ctx))
		}
		return err
	}}).begin(t)
	r.stepAfter(1)
	r.stepAfter(2)
	r.finish()
	started := r.completedTasks()
	require.Len(t, started, 3)
	want := slices.Concat(started[:1], started)
	require.Equal(t, want, ids.all())
	r.replay(r.history())
	require.Equal(t, want, ids.all()[len(want):])
}

func TestTaskIDOfADiscardedTaskIsUsedAgain(t *testing.T) {
	t.Parallel()
	var ids journal[int64]
	note := func(ctx workflow.Context, err error) error {
		ids.add(taskID(ctx))
		return err
	}
	r := (&rig{workflow: func(ctx workflow.Context) error {
		err := errors.Join(
			workflow.SetUpdateHandlerWithOptions(ctx, "rejected", func(workflow.Context) error { return nil }, workflow.UpdateHandlerOptions{
				Validator: func(ctx workflow.Context) error { return note(ctx, errors.New("no")) },
			}),
			workflow.SetUpdateHandler(ctx, "accepted", func(ctx workflow.Context) error { return note(ctx, nil) }))
		awaitStep(ctx)
		return err
	}}).begin(t)
	r.answers.await(t, 1)
	require.ErrorContains(t, r.update("rejected"), "no")
	r.answers.await(t, 2)
	require.NoError(t, r.update("accepted"))
	started := r.completedTasks()
	require.Len(t, started, 2)
	require.Equal(t, []int64{started[1], started[1]}, ids.all())
}

func TestFailTaskUnderEitherPanicPolicy(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]worker.WorkflowPanicPolicy{"block": worker.BlockWorkflow, "fail": worker.FailWorkflow} {
		for place, in := range map[string]func(workflow.Context, func()){
			"the workflow function": func(_ workflow.Context, f func()) { f() },
			"a coroutine":           inCoroutine,
			"an Await condition":    inCondition,
		} {
			t.Run(name+" in "+place, func(t *testing.T) {
				t.Parallel()
				var attempts atomic.Int32
				r := (&rig{options: worker.Options{WorkflowPanicPolicy: policy}, workflow: func(ctx workflow.Context) error {
					if attempts.Add(1) == 1 {
						in(ctx, func() { sdkhooks.FailTask(errors.New("the cause")) })
						return errors.New("the code went on")
					}
					return nil
				}}).begin(t)
				r.finish()
				require.Len(t, r.taskFailures(), 1)
				require.Contains(t, r.taskFailures()[0], "the cause")
			})
		}
	}
}

// inCoroutine runs f on a new coroutine while the caller's is blocked.
func inCoroutine(ctx workflow.Context, f func()) {
	done := false
	workflow.Go(ctx, func(workflow.Context) {
		f()
		done = true
	})
	_ = workflow.Await(ctx, func() bool { return done })
}

// inCondition runs f in the condition of an Await that has already blocked.
func inCondition(ctx workflow.Context, f func()) {
	blocked := false
	workflow.Go(ctx, func(workflow.Context) { blocked = true })
	_ = workflow.Await(ctx, func() bool {
		if blocked {
			f()
		}
		return blocked
	})
}

const deadlockTimeout = time.Second

// detecting makes a deadlock fail the workflow.
var detecting = worker.Options{DeadlockDetectionTimeout: deadlockTimeout, WorkflowPanicPolicy: worker.FailWorkflow}

func stall() { time.Sleep(2 * deadlockTimeout) }

func TestWithoutDeadlockDetection(t *testing.T) {
	t.Parallel()
	for place, in := range map[string]func(workflow.Context, func()){
		"its own coroutine":  func(_ workflow.Context, f func()) { f() },
		"another coroutine":  inCoroutine,
		"an Await condition": inCondition,
		"another coroutine's Await condition": func(ctx workflow.Context, f func()) {
			done := false
			workflow.Go(ctx, func(ctx workflow.Context) {
				inCondition(ctx, f)
				done = true
			})
			_ = workflow.Await(ctx, func() bool { return done })
		},
	} {
		t.Run("in "+place, func(t *testing.T) {
			t.Parallel()
			var calls atomic.Int32
			r := (&rig{options: detecting, workflow: func(root workflow.Context) error {
				in(root, func() {
					sdkhooks.WithoutDeadlockDetection(root, func() {
						calls.Add(1)
						stall()
					})
				})
				return nil
			}}).begin(t)
			r.finish()
			require.EqualValues(t, 1, calls.Load())
		})
	}
	t.Run("the detector is back after it", func(t *testing.T) {
		t.Parallel()
		r := (&rig{options: detecting, workflow: func(ctx workflow.Context) error {
			sdkhooks.WithoutDeadlockDetection(ctx, func() {})
			stall()
			return nil
		}}).begin(t)
		require.ErrorContains(t, r.run.Get(r.ctx, nil), "deadlock")
	})
}

func TestYieldRunsOtherCoroutinesInTheSameTask(t *testing.T) {
	t.Parallel()
	for place, in := range map[string]func(workflow.Context, func()){
		"the workflow function": func(ctx workflow.Context, f func()) {
			awaitStep(ctx)
			f()
		},
		"the callback of a Select that blocked": func(ctx workflow.Context, f func()) {
			workflow.NewSelector(ctx).AddReceive(workflow.GetSignalChannel(ctx, "step"), func(workflow.ReceiveChannel, bool) { f() }).Select(ctx)
		},
	} {
		t.Run("in "+place, func(t *testing.T) {
			t.Parallel()
			var order journal[string]
			r := (&rig{workflow: func(ctx workflow.Context) error {
				in(ctx, func() {
					// With no other coroutine, nothing else keeps the task going.
					sdkhooks.Yield(ctx)
					workflow.Go(ctx, func(workflow.Context) { order.add("other") })
					sdkhooks.Yield(ctx)
					order.add("yielder")
				})
				return nil
			}}).begin(t)
			r.stepAfter(1)
			r.finish()
			require.Equal(t, []string{"other", "yielder"}, order.all())
			require.Len(t, r.completedTasks(), 2)
		})
	}
}

func TestYieldRestartsTheDeadlockDetector(t *testing.T) {
	t.Parallel()
	(&rig{options: detecting, workflow: func(ctx workflow.Context) error {
		for range 40 {
			time.Sleep(deadlockTimeout / 20)
			sdkhooks.Yield(ctx)
		}
		return nil
	}}).begin(t).finish()
}
