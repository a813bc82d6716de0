package provider_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/internal/subagent"
	"github.com/streambed/streambed/provider"
)

// withSubAgent returns a workflow that runs child as its sub-agent, whose id is its own with "/child" after it.
func withSubAgent(then func(workflow.Context, workflow.ChildWorkflowFuture) error, child func(workflow.Context) error) func(workflow.Context) error {
	return func(ctx workflow.Context) error {
		info := workflow.GetInfo(ctx)
		if info.ParentWorkflowExecution != nil {
			return child(ctx)
		}
		options := workflow.ChildWorkflowOptions{WorkflowID: info.WorkflowExecution.ID + "/child", ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON}
		return then(ctx, workflow.ExecuteChildWorkflow(provider.ShareStream(workflow.WithChildOptions(ctx, options)), "wf"))
	}
}

func publishAfter(ctx workflow.Context, child workflow.ChildWorkflowFuture) error {
	return errors.Join(child.Get(ctx, nil), tokens.Publish(ctx, "result"))
}

func leaveBehind(ctx workflow.Context, child workflow.ChildWorkflowFuture) error {
	return child.GetChildWorkflowExecution().Get(ctx, nil)
}

func TestActivityOfASubAgentWritesToTheSharedStream(t *testing.T) {
	t.Parallel()
	// The codec's key goes by the stream's workflow.
	sealed := withClient(func(o *client.Options) {
		o.DataConverter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), sealing{})
	})
	twice := func(ctx context.Context) error {
		if activity.GetInfo(ctx).Attempt == 1 {
			return errors.Join(sendAll(ctx, []string{"draft"}), errBroke)
		}
		return sendAll(ctx, []string{"final"})
	}
	for name, run := range map[string]func(*rig){
		"in Go": func(r *rig) { r.serve(withSubAgent(publishAfter, actOnce), twice).start() },
		"local": func(r *rig) {
			r.serve(withSubAgent(publishAfter, func(ctx workflow.Context) error {
				ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: patience, RetryPolicy: &oneRetry})
				return workflow.ExecuteLocalActivity(ctx, twice).Get(ctx, nil)
			})).start()
		},
		"foreign": func(r *rig) {
			r.serve(withSubAgent(publishAfter, actOnce)).start()
			first := r.takeAttempt(r.activityHandler())
			first.appends(0, "draft")
			first.returns(errBroke)
			second := r.takeAttempt(first.handler)
			second.appends(0, "final")
			second.returns(nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, sealed)
			run(r)
			require.Equal(t, []string{"draft", "<superseded>", "final", "result"}, r.told())
			record, err := first(tokens.Subscribe(r.ctx, r.stream()))
			require.NoError(t, err)
			_, from := subagent.Split(record.Producer)
			require.Equal(t, r.queue+"/child", from)
		})
	}
}

func TestForeignActivityOfASubAgentIsFenced(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(withSubAgent(func(ctx workflow.Context, child workflow.ChildWorkflowFuture) error {
		must(publishAfter(ctx, child))
		return idle(ctx)
	}, func(ctx workflow.Context) error {
		turn, stop := workflow.WithCancel(ctx)
		act(turn)
		defer stop()
		return idle(ctx)
	}))
	r.start()
	f := r.takeAttempt(r.activityHandler())
	f.appends(0, "token")
	require.NoError(t, r.client.SignalWorkflow(r.ctx, f.workflow, "", "stop", nil))
	r.eventually(func() bool { return r.describe().End > 1 }, "the parent goes on")
	f.isRefused("409 aborted", 1, "late")
	r.signal("stop")
	require.Equal(t, []string{"token", "<canceled>", "result"}, r.told())
}

func TestActivityThatOutlivesTheSharedStreamIsNotRetried(t *testing.T) {
	t.Parallel()
	for name, erased := range map[string]bool{"closed": false, "erased": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).serve(withSubAgent(leaveBehind, func(ctx workflow.Context) error {
				must(idle(ctx))
				must(actOnce(ctx))
				return actOnce(ctx)
			}))
			r.start()
			r.stands()
			if erased {
				r.erase()
			}
			require.NoError(t, r.client.SignalWorkflow(r.ctx, r.queue+"/child", "", "stop", nil))
			f := r.takeAttempt(r.activityHandler())
			f.isRefused("409 closed", 0, "late")
			f.returns(nil)

			r.serve(nil, func(ctx context.Context) error { return sendAll(ctx, []string{"late"}) })
			var failure *temporal.ApplicationError
			require.ErrorAs(t, r.client.GetWorkflow(r.ctx, f.workflow, "").Get(r.ctx, nil), &failure)
			require.Equal(t, "StreamClosed", failure.Type())
		})
	}
}
