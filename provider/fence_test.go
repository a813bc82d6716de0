package provider_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// sendUntilRefused is a model call that never heartbeats, and pays no heed to its context.
func sendUntilRefused(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	p, err := tokens.Producer(ctx)
	for err == nil {
		err = p.Send(ctx, "token")
		time.Sleep(2 * time.Millisecond)
	}
	return err
}

func TestOutcomeFencesAnActivityThatTheWorkflowMovedOnFrom(t *testing.T) {
	t.Parallel()
	ends := map[streambed.Outcome]func(workflow.Context){
		streambed.Canceled: func(ctx workflow.Context) {
			turn, stop := workflow.WithCancel(ctx)
			reply := act(turn, true)
			awaitSignal(ctx, "press stop")
			stop()
			_ = reply.Get(ctx, nil)
		},
		streambed.TimedOut: func(ctx workflow.Context) {
			options := workflow.ActivityOptions{HeartbeatTimeout: 3 * time.Second, RetryPolicy: &oneAttempt}
			_ = act(workflow.WithActivityOptions(ctx, options), true).Get(ctx, nil)
		},
	}
	nextTurns := map[string]func(workflow.Context) error{
		"publishes":          func(ctx workflow.Context) error { return tokens.Publish(ctx, "next") },
		"starts an activity": func(ctx workflow.Context) error { return act(ctx, false).Get(ctx, nil) },
	}
	for outcome, end := range ends {
		for name, nextTurn := range nextTurns {
			t.Run(string(outcome)+" and "+name, func(t *testing.T) {
				t.Parallel()
				refusals := make(chan error, 2)
				r := newRig(t).serve(func(ctx workflow.Context) error {
					end(ctx)
					must(nextTurn(ctx))
					return idle(ctx)
				}, func(ctx context.Context, endless bool) error {
					if !endless {
						return sendAll(ctx, []string{"next"})
					}
					err := sendUntilRefused(ctx)
					refusals <- err
					return err
				})
				r.start()
				r.eventually(func() bool { return r.describe().End > 0 }, "the reply begins")
				r.signal("press stop")

				var aborted *streambed.AbortedError
				require.ErrorAs(t, <-refusals, &aborted)
				require.Equal(t, outcome, aborted.Outcome)
				r.signal("stop")
				told := r.told()
				require.Equal(t, []string{"token", "<" + string(outcome) + ">", "next"}, slices.Compact(slices.Clone(told)))
				r.stands(slices.Delete(told, len(told)-2, len(told)-1)...)
				require.Empty(t, refusals, "the refusal causes no retry")
			})
		}
	}
}

func TestOutcomeFencesWhenNothingFollows(t *testing.T) {
	t.Parallel()
	refused := make(chan error, 1)
	r := newRig(t).serve(func(ctx workflow.Context) error {
		turn, stop := workflow.WithCancel(ctx)
		act(turn)
		awaitSignal(ctx, "press stop")
		stop()
		return idle(ctx)
	}, func(ctx context.Context) error {
		refused <- sendUntilRefused(ctx)
		return nil
	})
	r.start()
	r.eventually(func() bool { return r.describe().End > 0 }, "the reply begins")
	r.signal("press stop")
	require.ErrorAs(t, <-refused, new(*streambed.AbortedError))
}

func TestOutcomeFencesAnActivityThatOpensItsProducerLate(t *testing.T) {
	t.Parallel()
	began, movedOn, refused := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	r := newRig(t).serve(func(ctx workflow.Context) error {
		turn, stop := workflow.WithCancel(ctx)
		act(turn)
		awaitSignal(ctx, "press stop")
		stop()
		must(tokens.Publish(ctx, "next"))
		return idle(ctx)
	}, func(ctx context.Context) error {
		close(began)
		<-movedOn
		refused <- sendUntilRefused(ctx)
		return nil
	})
	r.start()
	<-began
	r.signal("press stop")
	r.eventually(func() bool { return r.describe().End > 0 }, "the next turn begins")
	close(movedOn)
	require.ErrorAs(t, <-refused, new(*streambed.AbortedError))
	r.signal("stop")
	require.Equal(t, []string{"next"}, r.told())
}

func TestOutcomeLetsAnActivityThatIsWaitedForWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t, withWorker(worker.Options{MaxHeartbeatThrottleInterval: 20 * time.Millisecond}))
	r.serve(func(ctx workflow.Context) error {
		turn, stop := workflow.WithCancel(workflow.WithWaitForCancellation(ctx, true))
		reply := act(turn)
		awaitSignal(ctx, "press stop")
		stop()
		must(tokens.Publish(ctx, "stopping"))
		_ = reply.Get(ctx, nil)
		return tokens.Publish(ctx, "next")
	}, func(ctx context.Context) error {
		must(sendAll(ctx, []string{"token"}))
		for ctx.Err() == nil {
			activity.RecordHeartbeat(ctx)
			time.Sleep(10 * time.Millisecond)
		}
		r.eventually(func() bool { return r.describe().End == 2 }, "the task that cancelled has committed")
		must(sendAll(context.WithoutCancel(ctx), []string{"goodbye"}))
		return ctx.Err()
	})
	r.start()
	r.eventually(func() bool { return r.describe().End > 0 }, "the reply begins")
	r.signal("press stop")
	require.Equal(t, []string{"token", "stopping", "goodbye", "<canceled>", "next"}, r.told())
	r.stands("token", "stopping", "goodbye", "next")
}

func TestOutcomeOfAnOperatorsReset(t *testing.T) {
	t.Parallel()
	for name, operate := range map[string]func(*rig, *commonpb.WorkflowExecution) error{
		"reset": resetActivity,
		"unpause": func(r *rig, run *commonpb.WorkflowExecution) error {
			_, pauseErr := r.client.WorkflowService().PauseActivity(r.ctx, &workflowservice.PauseActivityRequest{
				Namespace: temporalServer.Namespace, Execution: run, Activity: &workflowservice.PauseActivityRequest_Type{Type: "act"},
			})
			_, err := r.client.WorkflowService().UnpauseActivity(r.ctx, &workflowservice.UnpauseActivityRequest{
				Namespace: temporalServer.Namespace, Execution: run, Activity: &workflowservice.UnpauseActivityRequest_Type{Type: "act"}, ResetAttempts: true,
			})
			return errors.Join(pauseErr, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var runs, rerunAttempt atomic.Int32
			refused := make(chan error, 1)
			r := newRig(t).serve(func(ctx workflow.Context) error {
				return act(workflow.WithHeartbeatTimeout(ctx, 3*time.Second)).Get(ctx, nil)
			}, func(ctx context.Context) error {
				switch runs.Add(1) {
				case 1, 2:
					return errBroke
				case 3:
					// It outlives its heartbeat timeout, and so runs beside the rerun.
					refused <- sendUntilRefused(ctx)
					return nil
				}
				rerunAttempt.Store(activity.GetInfo(ctx).Attempt)
				err := sendAll(ctx, []string{"final"})
				for len(refused) == 0 {
					activity.RecordHeartbeat(ctx)
					time.Sleep(10 * time.Millisecond)
				}
				return err
			})
			run := r.start()
			r.eventually(func() bool { return r.describe().End > 0 }, "the third attempt writes")
			require.NoError(t, operate(r, &commonpb.WorkflowExecution{WorkflowId: r.queue}))
			require.NoError(t, run.Get(r.ctx, nil))
			require.Less(t, rerunAttempt.Load(), int32(3), "Temporal has lowered the attempt")
			require.ErrorAs(t, <-refused, new(*streambed.StaleAttemptError))
			require.Equal(t, 1, r.count(enumspb.EVENT_TYPE_ACTIVITY_TASK_COMPLETED))
			r.stands("final")
		})
	}
}

func TestOutcomeFencesAheadOfAClientThatHadTheUpdatesResult(t *testing.T) {
	t.Parallel()
	// The worker's store is deaf to verdicts, as if the worker had died right after the task.
	r := newRig(t)
	newRig(t, onQueue(r.queue), onStore(deafToVerdicts{r.store})).serve(func(ctx workflow.Context) error {
		turn, stop := workflow.WithCancel(ctx)
		must(workflow.SetUpdateHandler(ctx, "press stop", func(workflow.Context) error {
			stop()
			return nil
		}))
		act(turn)
		return idle(ctx)
	}, sendUntilRefused)
	r.start()
	r.eventually(func() bool { return r.describe().End > 0 }, "the reply begins")
	_, err := r.client.UpdateWorkflow(r.ctx, client.UpdateWorkflowOptions{WorkflowID: r.queue, UpdateName: "press stop", WaitForStage: client.WorkflowUpdateStageCompleted})
	require.NoError(t, err)
	r.append("next")
	r.signal("stop")
	require.Equal(t, []string{"token", "<canceled>", "next"}, slices.Compact(r.told()))
}

type deafToVerdicts struct{ protocol.Store }

func (deafToVerdicts) Resolve(context.Context, streambed.StreamID, []protocol.Verdict) error {
	return nil
}

func TestOutcomeOfARerunIsNotThatOfAnOlderAttemptWithItsNumber(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	var refused atomic.Bool
	r := newRig(t).serve(func(ctx workflow.Context) error {
		return act(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{HeartbeatTimeout: 3 * time.Second})).Get(ctx, nil)
	}, func(ctx context.Context) error {
		if runs.Add(1) == 1 {
			defer refused.Store(true)
			return sendUntilRefused(ctx)
		}
		err := sendAll(ctx, []string{"final"})
		// It leaves the older attempt time to report.
		for after := 0; after < 30; time.Sleep(10 * time.Millisecond) {
			if activity.RecordHeartbeat(ctx); refused.Load() {
				after++
			}
		}
		return err
	})
	run := r.start()
	r.eventually(func() bool { return r.describe().End > 0 }, "the first attempt writes")
	require.NoError(t, resetActivity(r, &commonpb.WorkflowExecution{WorkflowId: r.queue}))
	require.NoError(t, run.Get(r.ctx, nil))
	require.EqualValues(t, 2, runs.Load())
	r.stands("final")
}

func resetActivity(r *rig, run *commonpb.WorkflowExecution) error {
	_, err := r.client.WorkflowService().ResetActivity(r.ctx, &workflowservice.ResetActivityRequest{
		Namespace: temporalServer.Namespace, Execution: run, Activity: &workflowservice.ResetActivityRequest_Type{Type: "act"},
	})
	return err
}

func TestOutcomeOfALocalActivityThatFails(t *testing.T) {
	t.Parallel()
	for name, next := range map[string][]string{"in a task that publishes": {"next"}, "in a task that uses no stream": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			refused := make(chan error, 1)
			r := newRig(t).serve(func(ctx workflow.Context) error {
				options := workflow.LocalActivityOptions{StartToCloseTimeout: 2 * time.Second, RetryPolicy: &oneAttempt}
				_ = workflow.ExecuteLocalActivity(workflow.WithLocalActivityOptions(ctx, options), func(ctx context.Context) error {
					refused <- sendUntilRefused(ctx)
					return nil
				}).Get(ctx, nil)
				for _, value := range next {
					must(tokens.Publish(ctx, value))
				}
				return idle(ctx)
			})
			r.start()
			require.Error(t, <-refused)
			r.eventually(func() bool { return r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED) > 0 }, "the task completes")
			for record, err := range tokens.Subscribe(r.ctx, r.stream()) {
				require.NoError(t, err)
				if record.Kind == streambed.Aborted {
					break
				}
			}
			r.signal("stop")
			require.Equal(t, append([]string{"token", "<timed-out>"}, next...), slices.Compact(r.told()))
		})
	}
}

func TestOutcomeFencesAheadOfTheNextRun(t *testing.T) {
	t.Parallel()
	var store noHints
	r := newRig(t, withStore(func(s protocol.Store) protocol.Store {
		store.Store = s
		return &store
	}))
	r.serve(func(ctx workflow.Context, second bool) error {
		if second {
			store.deaf.Store(false)
			return tokens.Publish(ctx, "next")
		}
		must(decisions.Publish(ctx, "so the store knows this run"))
		act(ctx)
		awaitSignal(ctx, "continue")
		store.deaf.Store(true)
		return workflow.NewContinueAsNewError(ctx, "wf", true)
	}, sendUntilRefused)
	run := r.start(false)
	r.eventually(func() bool { return r.describe().End > 1 }, "the reply begins")
	r.signal("continue")
	require.NoError(t, run.Get(r.ctx, nil))
	require.Equal(t, []string{"token", "<ended>", "next"}, slices.Compact(r.told()))
}

// noHints finds no stream while it is deaf, so the hint after a task that stages nothing is lost.
type noHints struct {
	protocol.Store
	deaf atomic.Bool
}

func (n *noHints) Lookup(ctx context.Context, name streambed.Name) (streambed.Info, error) {
	if n.deaf.Load() {
		return streambed.Info{}, streambed.ErrNotFound
	}
	return n.Store.Lookup(ctx, name)
}
