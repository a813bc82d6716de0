package provider_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// draftThenFinal is an activity that writes another answer each time that it runs.
func draftThenFinal(open func(context.Context) (*provider.Producer[string], error)) func(context.Context) error {
	var runs atomic.Int32
	return func(ctx context.Context) error {
		p, err := open(ctx)
		if err != nil {
			return err
		}
		if runs.Add(1) == 1 {
			return p.Send(ctx, "draft")
		}
		return p.Send(ctx, "final")
	}
}

// failsOnce fails a workflow's first attempt.
func failsOnce(ctx workflow.Context) error {
	if workflow.GetInfo(ctx).Attempt == 1 {
		return errBroke
	}
	return nil
}

func TestOutcomeOfARetriedWorkflow(t *testing.T) {
	t.Parallel()
	for name, own := range map[string][]string{"that publishes": {"thinking"}, "that uses no stream": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).serve(func(ctx workflow.Context) error {
				for _, value := range own {
					must(tokens.Publish(ctx, value))
				}
				must(act(ctx).Get(ctx, nil))
				return failsOnce(ctx)
			}, draftThenFinal(tokens.Producer))
			require.NoError(t, r.startWith(client.StartWorkflowOptions{RetryPolicy: &oneRetry}).Get(r.ctx, nil))
			r.stands(append(own, "final")...)
		})
	}
}

func TestOutcomeOfARetriedWorkflowThatWritesNothingMore(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		if workflow.GetInfo(ctx).Attempt == 1 {
			must(act(ctx, []string{"draft"}).Get(ctx, nil))
		}
		return failsOnce(ctx)
	}, sendAll)
	require.NoError(t, r.startWith(client.StartWorkflowOptions{RetryPolicy: &oneRetry}).Get(r.ctx, nil))
	r.stands()
}

func TestOutcomeOfAReset(t *testing.T) {
	t.Parallel()
	// The first task starts the first activity, the second the second, and the third waits.
	for task, want := range map[int][]string{1: {"question3", "thinking", "answer4"}, 2: {"question1", "thinking", "answer3"}, 3: {"question1", "thinking", "answer2"}} {
		t.Run(fmt.Sprint("to task ", task), func(t *testing.T) {
			t.Parallel()
			var runs atomic.Int32
			r := newRig(t).serve(func(ctx workflow.Context) error {
				must(act(ctx, "question").Get(ctx, nil))
				must(tokens.Publish(ctx, "thinking"))
				must(act(ctx, "answer").Get(ctx, nil))
				return idle(ctx)
			}, func(ctx context.Context, text string) error {
				return sendAll(ctx, []string{fmt.Sprint(text, runs.Add(1))})
			})
			first := r.start().GetRunID()
			r.eventually(func() bool { return r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED) == 3 }, "the workflow waits")
			r.reset(first, task)
			r.signal("stop")
			r.stands(want...)
		})
	}
}

func TestOutcomeOfAResetWhileAnActivityRuns(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	refused := make(chan error, 1)
	r := newRig(t).serve(func(ctx workflow.Context) error {
		answer := act(ctx)
		nextTask(ctx)
		return answer.Get(ctx, nil)
	}, func(ctx context.Context) error {
		if runs.Add(1) > 1 {
			return sendAll(ctx, []string{"final"})
		}
		refused <- sendUntilRefused(ctx)
		return nil
	})
	first := r.start().GetRunID()
	r.eventually(func() bool {
		return r.describe().End > 0 && r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED) == 2
	}, "the activity writes")
	r.reset(first, 2)
	r.stands("final")
	require.Error(t, <-refused)
}

func TestOutcomeOfARetriedChildThatWritesToItsParent(t *testing.T) {
	t.Parallel()
	for name, again := range map[string][]string{"and writes again": {"final"}, "and writes nothing more": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.serve(func(ctx workflow.Context, isChild bool) error {
				if !isChild {
					child := workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{RetryPolicy: &oneRetry})
					return workflow.ExecuteChildWorkflow(child, "wf", true).Get(ctx, nil)
				}
				if failsOnce(ctx) != nil || again != nil {
					must(act(ctx).Get(ctx, nil))
				}
				return failsOnce(ctx)
			}, draftThenFinal(func(ctx context.Context) (*provider.Producer[string], error) {
				return tokens.ProducerOn(ctx, r.stream(), streambed.ProducerOptions{})
			}))
			require.NoError(t, r.start(false).Get(r.ctx, nil))
			r.stands(again...)
		})
	}
}

func TestOutcomeOfASecondResetToTheSamePoint(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	r := newRig(t).serve(func(ctx workflow.Context) error {
		must(act(ctx, "question").Get(ctx, nil))
		must(act(ctx, "answer").Get(ctx, nil))
		return idle(ctx)
	}, func(ctx context.Context, text string) error {
		return sendAll(ctx, []string{fmt.Sprint(text, runs.Add(1))})
	})
	run := r.start().GetRunID()
	awaitAnswer := func() {
		r.eventually(func() bool { return r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED) == 3 }, "the workflow waits")
	}
	awaitAnswer()
	run = r.reset(run, 2)
	awaitAnswer()
	r.resetAt(run)
	r.signal("stop")
	r.stands("question1", "answer4")
}

func TestOutcomeOfAChildWhoseParentIsUndone(t *testing.T) {
	t.Parallel()
	// The parent's first task starts the child, and its third has the result. Each generation has one child, down to 0.
	for name, test := range map[string]struct {
		generations, resetTo int
		want                 string
	}{
		"by a retry":                 {1, 0, "final"},
		"by a retry, two levels up":  {2, 0, "final"},
		"by a reset":                 {1, 1, "final"},
		"but not by a reset past it": {1, 3, "draft"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.serve(func(ctx workflow.Context, generation int) error {
				if generation == 0 {
					awaitParent(ctx)
					return act(ctx).Get(ctx, nil)
				}
				must(workflow.ExecuteChildWorkflow(ctx, "wf", generation-1).Get(ctx, nil))
				switch {
				case generation < test.generations:
					return nil
				case test.resetTo == 0:
					return failsOnce(ctx)
				}
				return idle(ctx)
			}, draftThenFinal(func(ctx context.Context) (*provider.Producer[string], error) {
				return tokens.ProducerOn(ctx, r.stream(), streambed.ProducerOptions{})
			}))
			run := r.startWith(client.StartWorkflowOptions{RetryPolicy: &oneRetry}, test.generations)
			if test.resetTo > 0 {
				r.eventually(func() bool { return r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED) == 3 }, "the parent waits")
				r.reset(run.GetRunID(), test.resetTo)
				r.signal("stop")
			}
			r.stands(test.want)
		})
	}
}

// awaitParent leaves the parent time to take the start of its child in a task of its own.
func awaitParent(ctx workflow.Context) { must(workflow.Sleep(ctx, 2*time.Second)) }
