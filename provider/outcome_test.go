package provider_test

import (
	"context"
	"errors"
	"fmt"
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
	"github.com/streambed/streambed/provider/internal/interceptortest"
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

func TestOutcomeOfARetryThatAnInterceptorFails(t *testing.T) {
	t.Parallel()
	r := newRig(t, withWorker(worker.Options{Interceptors: []interceptor.WorkerInterceptor{new(interceptortest.RefuseRetries)}}))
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

func TestOutcomeOfALocalActivityWhoseRetryWaitsOnATimer(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		options := workflow.LocalActivityOptions{StartToCloseTimeout: patience, RetryPolicy: &temporal.RetryPolicy{InitialInterval: 2100 * time.Millisecond}}
		return workflow.ExecuteLocalActivity(workflow.WithLocalActivityOptions(ctx, options), twoAttempts(tokens.Producer)).Get(ctx, nil)
	})
	require.NoError(t, r.startWith(client.StartWorkflowOptions{WorkflowTaskTimeout: 2 * time.Second}).Get(r.ctx, nil))
	require.Equal(t, 1, r.count(enumspb.EVENT_TYPE_TIMER_FIRED))
	r.stands("final")
}
