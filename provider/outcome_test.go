package provider_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

var (
	errBroke   = errors.New("broke off")
	oneRetry   = temporal.RetryPolicy{InitialInterval: time.Millisecond, MaximumAttempts: 2}
	oneAttempt = temporal.RetryPolicy{MaximumAttempts: 1}
)

// draftOnly writes in its first attempt, which fails. Its second answers from a cache.
func draftOnly(ctx context.Context) error {
	if activity.GetInfo(ctx).Attempt > 1 {
		return nil
	}
	return errors.Join(sendAll(ctx, []string{"draft"}), errBroke)
}

func TestOutcomeOfARetryThatOpensNoProducer(t *testing.T) {
	t.Parallel()
	for name, wf := range map[string]func(workflow.Context) error{
		"workflow that uses no stream": func(ctx workflow.Context) error { return act(ctx).Get(ctx, nil) },
		"local activity": func(ctx workflow.Context) error {
			options := workflow.LocalActivityOptions{StartToCloseTimeout: patience, RetryPolicy: &oneRetry}
			return workflow.ExecuteLocalActivity(workflow.WithLocalActivityOptions(ctx, options), draftOnly).Get(ctx, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).serve(wf, draftOnly)
			require.NoError(t, r.start().Get(r.ctx, nil))
			require.Equal(t, []string{"draft", "<superseded>"}, r.told())
			r.stands()
		})
	}
}

func TestOutcomeReachesASubscriberWhileTheWorkflowGoesOn(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		must(act(ctx).Get(ctx, nil))
		return idle(ctx)
	}, draftOnly)
	r.start()
	for record, err := range tokens.Subscribe(r.ctx, r.stream()) {
		require.NoError(t, err)
		if record.Kind == streambed.Superseded {
			break
		}
	}
	require.Empty(t, r.describe().Closed)
}

func TestOutcomeIsReadByTheTaskThatGetsTheResult(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	read := runAndReplay(r, func(ctx workflow.Context) (read []string, _ error) {
		for record, err := range tokens.Reader(ctx).Until(ctx, act(ctx)) {
			must(err)
			read = append(read, show(record))
		}
		return read, tokens.Publish(ctx, "own")
	}, draftOnly)
	require.Equal(t, []string{"draft", "<superseded>"}, read)
	r.stands("own")
}

// refuseRetries fails every attempt but the first before it runs.
type refuseRetries struct {
	interceptor.WorkerInterceptorBase
}

func (*refuseRetries) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &refusal{interceptor.ActivityInboundInterceptorBase{Next: next}}
}

type refusal struct {
	interceptor.ActivityInboundInterceptorBase
}

func (r *refusal) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	if activity.GetInfo(ctx).Attempt > 1 {
		return nil, errors.New("over quota")
	}
	return r.Next.ExecuteActivity(ctx, in)
}

func TestOutcomeOfARetryThatAnInterceptorFails(t *testing.T) {
	t.Parallel()
	r := newRig(t, withWorker(worker.Options{Interceptors: []interceptor.WorkerInterceptor{new(refuseRetries)}}))
	r.serve(func(ctx workflow.Context) error { return act(workflow.WithRetryPolicy(ctx, oneRetry)).Get(ctx, nil) }, draftOnly)
	require.ErrorContains(t, r.start().Get(r.ctx, nil), "over quota")
	require.Equal(t, []string{"draft", "<superseded>", "<failed>"}, r.told())
	r.stands()
}

func TestOutcomeOfALastAttemptThatFails(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		if act(workflow.WithRetryPolicy(ctx, oneRetry)).Get(ctx, nil) == nil {
			return errors.New("the activity succeeded")
		}
		return tokens.Publish(ctx, "sorry")
	}, func(ctx context.Context) error {
		return errors.Join(sendAll(ctx, []string{fmt.Sprint("attempt", activity.GetInfo(ctx).Attempt)}), errBroke)
	})
	require.NoError(t, r.start().Get(r.ctx, nil))
	require.Equal(t, []string{"attempt1", "<superseded>", "attempt2", "<failed>", "sorry"}, r.told())
	r.stands("attempt2", "sorry")
}

func TestOutcomeOfASuccessIsNoNotice(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		must(act(ctx, []string{"a"}).Get(ctx, nil))
		must(tokens.Publish(ctx, "b"))
		return act(ctx, []string{"c"}).Get(ctx, nil)
	}, sendAll)
	require.NoError(t, r.start().Get(r.ctx, nil))
	require.Equal(t, []string{"a", "b", "c"}, r.told())
	r.eventually(func() bool { return r.describe().OpenWork == 0 }, "no work is left open")
}

func TestOutcomeOfAStandaloneActivity(t *testing.T) {
	t.Parallel()
	for want, act := range map[string]func(context.Context) error{
		"[draft <superseded>]": draftOnly,
		"[half <aborted>]": func(ctx context.Context) error {
			return temporal.NewNonRetryableApplicationError("no", "no", sendAll(ctx, []string{"half"}))
		},
	} {
		r := newRig(t).serve(nil, act)
		r.startActivity()
		require.Equal(t, want, fmt.Sprint(shown(collect(t, tokens.Subscribe(r.ctx, r.streams.Activity(r.queue))))))
	}
}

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

func TestOutcomeInValuesIsAnError(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	got := runAndReplay(r, func(ctx workflow.Context) (got []string, _ error) {
		values := tokens.Reader(ctx).Values(ctx)
		act(ctx)
		for value, err := range values {
			if errors.As(err, new(*provider.SupersededError)) {
				got = append(got, "taken back")
				continue
			}
			must(err)
			if got = append(got, value); value == "final" {
				break
			}
		}
		return got, nil
	}, twoAttempts(tokens.Producer))
	require.Equal(t, []string{"draft", "taken back", "final"}, got)
}

func TestOutcomeOnAnotherTopicIsNoErrorInValues(t *testing.T) {
	t.Parallel()
	got := runAndReplay(newRig(t), func(ctx workflow.Context) (string, error) {
		reader := decisions.Reader(ctx)
		must(act(ctx).Get(ctx, nil))
		must(decisions.Publish(ctx, "own"))
		return first(reader.Values(ctx))
	}, twoAttempts(tokens.Producer))
	require.Equal(t, "own", got)
}
