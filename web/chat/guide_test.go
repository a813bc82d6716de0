package chat_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/providertest"
	"github.com/streambed/streambed/web/chat"
)

func Conversation(ctx workflow.Context) error {
	// With no limit on attempts, a model that keeps failing would keep the user waiting for ever.
	options := workflow.ActivityOptions{StartToCloseTimeout: time.Minute, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 3}}
	stop, replies := func() {}, 0
	err := workflow.SetUpdateHandler(ctx, "turn", func(ctx workflow.Context, turn chat.Turn) error {
		stop() // another tab's reply may be under way
		ctx, stop = workflow.WithCancel(workflow.WithActivityOptions(ctx, options))
		replies++
		workflow.Go(ctx, func(ctx workflow.Context) { // the update does not wait for the reply
			err := provider.Reply(ctx, turn, func(provider.Topic[chat.Part]) error {
				return workflow.ExecuteActivity(ctx, Answer, turn).Get(ctx, nil)
			})
			workflow.GetLogger(ctx).Info("The reply has ended", "Error", err)
			replies--
		})
		return nil
	})
	if err != nil {
		return err
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		for stops := workflow.GetSignalChannel(ctx, "stop"); stops.Receive(ctx, nil); {
			stop()
		}
	})
	if err := workflow.Await(ctx, func() bool { return replies == 0 && workflow.GetInfo(ctx).GetContinueAsNewSuggested() }); err != nil {
		return err
	}
	return workflow.NewContinueAsNewError(ctx, Conversation)
}

func Answer(context.Context, chat.Turn) error { return errors.New("the model's key is wrong") }

func TestTheGuideHasThisWorkflow(t *testing.T) {
	guide, err := os.ReadFile("../../docs/chat.md")
	require.NoError(t, err)
	source, err := os.ReadFile("guide_test.go")
	require.NoError(t, err)
	_, body, _ := strings.Cut(string(source), "\nfunc Conversation(")
	body, _, found := strings.Cut(body, "\n}\n")
	require.True(t, found)
	require.Contains(t, string(guide), body)
}

func TestTheGuidesWorkflowEndsEveryReplyAndItself(t *testing.T) {
	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
	streams := providertest.New(t, env)
	env.RegisterActivity(Answer)
	// The first two replies are cut short while they wait for a retry.
	turn := func(id string) func() {
		return func() { env.UpdateWorkflowNoRejection("turn", id, t, chat.Turn{ID: id}) }
	}
	env.RegisterDelayedCallback(turn("overtaken"), 100*time.Millisecond)
	env.RegisterDelayedCallback(turn("stopped"), 200*time.Millisecond)
	env.RegisterDelayedCallback(func() { env.SignalWorkflow("stop", nil) }, 300*time.Millisecond)
	env.RegisterDelayedCallback(turn("failing"), 400*time.Millisecond)
	env.RegisterDelayedCallback(env.CancelWorkflow, time.Minute)
	env.ExecuteWorkflow(Conversation)

	require.True(t, temporal.IsCanceledError(env.GetWorkflowError()), env.GetWorkflowError())
	for id, want := range map[string]streambed.Outcome{"overtaken": streambed.Canceled, "stopped": streambed.Canceled, "failing": streambed.Failed} {
		parts := providertest.Published(streams, provider.NewTopic[chat.Part](chat.Turn{ID: id}.Topic()))
		require.Equal(t, want, parts[len(parts)-1].Outcome, id)
	}
}
