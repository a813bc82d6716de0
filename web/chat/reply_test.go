package chat_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/providertest"
	"github.com/streambed/streambed/web/chat"
)

func TestReplySaysHowItEnded(t *testing.T) {
	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
	streams := providertest.New(t, env)
	results, refusals := map[string]error{}, map[string]error{}
	failure, stop := errors.New("no"), temporal.NewCanceledError()
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		reply := func(ctx workflow.Context, id string, write func() error) error {
			return provider.Reply(ctx, chat.Turn{ID: id}, func(topic provider.Topic[chat.Part]) error {
				if err := topic.Publish(ctx, chat.Part{Text: "Hi"}); err != nil {
					return err
				}
				return write()
			})
		}
		results["completed"] = reply(ctx, "completed", func() error { return nil })
		results["failed"] = reply(ctx, "failed", func() error { return failure })
		results["canceled"] = reply(ctx, "canceled", func() error { return stop })
		begun := false
		workflow.Go(ctx, func(ctx workflow.Context) {
			_ = reply(ctx, "ended", func() error {
				begun = true
				return workflow.Await(ctx, func() bool { return false })
			})
		})
		err := workflow.Await(ctx, func() bool { return begun })
		for _, id := range []string{"", "completed", "ended"} {
			refusals[id] = reply(ctx, id, func() error { return nil })
		}
		return err
	})
	require.NoError(t, env.GetWorkflowError())
	require.Equal(t, map[string]error{"completed": nil, "failed": failure, "canceled": stop}, results)
	for id, err := range refusals {
		require.ErrorIs(t, err, streambed.ErrInvalid, id)
	}
	ids := []string{"completed", "failed", "canceled", "ended"}
	require.Equal(t, ids, providertest.Published(streams, provider.NewTopic[string](chat.TurnsTopic)))
	for _, id := range ids {
		turn := chat.Turn{ID: id}
		want := []chat.Part{{Turn: &turn}, {Text: "Hi"}, {Outcome: streambed.Outcome(id)}}
		require.Equal(t, want, providertest.Published(streams, provider.NewTopic[chat.Part](turn.Topic())))
	}
}
