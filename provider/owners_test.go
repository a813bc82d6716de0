package provider_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// twoAttempts writes a draft, fails, and then writes the final text.
func twoAttempts(open func(context.Context) (*provider.Producer[string], error)) func(context.Context) error {
	return func(ctx context.Context) error {
		p, err := open(ctx)
		if err != nil {
			return err
		}
		if activity.GetInfo(ctx).Attempt == 1 {
			return errors.Join(p.Send(ctx, "draft"), errors.New("try again"))
		}
		return p.Send(ctx, "final")
	}
}

func TestActivityOwnsAStreamOnRequest(t *testing.T) {
	t.Parallel()
	r := newLiveRig(t, encrypted())
	own := r.streams.WorkflowActivity(r.queue, "model")
	early, never := r.subscribe(own, streambed.Beginning()), r.subscribe(r.streams.WorkflowActivity(r.queue, "never"), streambed.Beginning())
	run := r.serve(func(ctx workflow.Context) error {
		must(act(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{ActivityID: "model"})).Get(ctx, nil))
		return idle(ctx)
	}, twoAttempts(func(ctx context.Context) (*provider.Producer[string], error) {
		return tokens.ProducerOn(ctx, provider.ActivityStream(ctx), streambed.ProducerOptions{})
	})).start()

	r.ends(early, "draft", "<superseded>", "final")
	info, err := own.Run(run.GetRunID()).Describe(r.ctx)
	require.NoError(t, err)
	require.Equal(t, streambed.Completed, info.Closed, "it ends with the activity, not the workflow")
	require.Len(t, collect(t, tokens.Subscribe(r.ctx, r.streams.Stream(info.Name))), 3)
	r.signal("stop")
	require.Empty(t, r.all(streambed.Beginning()), "the workflow's own stream has none of it")
	r.ends(never)
}

func TestLocalActivityOwnsAnotherStream(t *testing.T) {
	t.Parallel()
	own := func(ctx context.Context, value string) error {
		p, err := tokens.ProducerOn(ctx, provider.ActivityStream(ctx), streambed.ProducerOptions{})
		must(err)
		return p.Send(ctx, value)
	}
	r := newRig(t).serve(func(ctx workflow.Context) error {
		must(act(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{ActivityID: "1"}), "remote").Get(ctx, nil))
		return workflow.ExecuteLocalActivity(workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: patience}), own, "local").Get(ctx, nil)
	}, own)
	require.NoError(t, r.start().Get(r.ctx, nil))
	for id, want := range map[string]string{"1": "remote", "local/1": "local"} {
		require.Equal(t, []string{want}, shown(collect(t, tokens.Subscribe(r.ctx, r.streams.WorkflowActivity(r.queue, id)))))
	}
}

func (r *rig) startActivity() client.ActivityHandle {
	handle, err := r.client.ExecuteActivity(r.ctx, client.StartActivityOptions{
		ID: r.queue, TaskQueue: r.queue, StartToCloseTimeout: patience, RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond},
	}, "act")
	require.NoError(r.t, err)
	return handle
}

func TestStandaloneActivityOwnsAStream(t *testing.T) {
	t.Parallel()
	r := newLiveRig(t, encrypted())
	own := r.streams.Activity(r.queue)
	early := r.subscribe(own, streambed.Beginning())
	r.serve(nil, twoAttempts(tokens.Producer))
	old := r.startActivity()
	r.ends(early, "draft", "<superseded>", "final")
	info, err := own.Describe(r.ctx)
	require.NoError(t, err)
	require.Equal(t, []any{streambed.Completed, old.GetRunID()}, []any{info.Closed, info.Name.Run})

	other := newRig(t)
	_, err = first(tokens.Subscribe(r.ctx, other.streams.Activity(r.queue)))
	require.ErrorIs(t, err, provider.ErrWrongStore)

	r.stopWorkers()
	reused := r.startActivity()
	wait := r.subscribe(own, streambed.Beginning())
	require.NoError(t, reused.Terminate(r.ctx, client.TerminateActivityOptions{}))
	r.ends(wait)
	require.Len(t, collect(t, tokens.Subscribe(r.ctx, own.Run(old.GetRunID()))), 3)
}

func TestStandaloneStream(t *testing.T) {
	t.Parallel()
	r := newLiveRig(t)
	orders, policy := r.streams.Standalone("orders"), streambed.Policy{MaxRecords: 3}
	_, err := tokens.ProducerOn(r.ctx, orders, streambed.ProducerOptions{})
	require.ErrorIs(t, err, streambed.ErrNotFound)
	require.NoError(t, errors.Join(orders.Create(r.ctx, policy), orders.Create(r.ctx, policy)))
	require.ErrorIs(t, orders.Create(r.ctx, streambed.Policy{}), streambed.ErrPolicyDiffers)

	// Its reference goes through a workflow to an activity, which opens it.
	wait := r.subscribe(orders, streambed.Beginning())
	info, err := orders.Describe(r.ctx)
	require.NoError(t, err)
	r.serve(func(ctx workflow.Context, ref streambed.Name) error { return act(ctx, ref).Get(ctx, nil) }, func(ctx context.Context, ref streambed.Name) error {
		p, err := tokens.ProducerOn(ctx, r.streams.Stream(ref), streambed.ProducerOptions{})
		must(err)
		return errors.Join(p.Send(ctx, "tea"), p.Send(ctx, "milk"))
	})
	require.NoError(t, r.start(info.Name).Get(r.ctx, nil))
	p, err := tokens.ProducerOn(r.ctx, orders, streambed.ProducerOptions{})
	require.NoError(t, err)
	require.NoError(t, errors.Join(orders.Close(r.ctx), orders.Close(r.ctx)))
	r.ends(wait, "tea", "milk")
	_, err = p.Append(r.ctx, "late")
	require.ErrorIs(t, err, streambed.ErrStreamClosed)

	require.NoError(t, errors.Join(orders.Delete(r.ctx), orders.Delete(r.ctx), orders.Create(r.ctx, streambed.Policy{})))
	_, err = first(tokens.Subscribe(r.ctx, orders, streambed.After(info.Latest)))
	require.ErrorIs(t, err, streambed.ErrForeignCursor)
	wait = r.subscribe(orders, streambed.Beginning())
	require.NoError(t, orders.Delete(r.ctx))
	_, err = wait()
	require.ErrorIs(t, err, streambed.ErrNotFound)

	for _, err := range []error{r.stream().Create(r.ctx, policy), r.stream().Close(r.ctx), r.stream().Delete(r.ctx)} {
		require.ErrorIs(t, err, streambed.ErrInvalid, "an owned stream follows its owner")
	}
}
