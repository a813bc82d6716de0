package providertest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/providertest"
)

func cite(ctx context.Context, source string) error {
	p, err := answers.Producer(ctx)
	if err != nil {
		return err
	}
	return p.Send(ctx, source)
}

// research fails until the given attempt.
func research(ctx workflow.Context, succeedsAt int32) error {
	attempt := workflow.GetInfo(ctx).Attempt
	err := errors.Join(
		answers.Publish(ctx, fmt.Sprint("finding ", attempt)),
		workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), cite, fmt.Sprint("source ", attempt)).Get(ctx, nil),
	)
	if attempt < succeedsAt {
		return errors.New("not yet")
	}
	return err
}

func TestSubAgents(t *testing.T) {
	env := suite.NewTestWorkflowEnvironment()
	streams := providertest.New(t, env)
	env.RegisterWorkflow(research)
	env.RegisterActivity(cite)
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		for _, succeedsAt := range []int32{2, 3} {
			options := workflow.ChildWorkflowOptions{WorkflowID: fmt.Sprint("research-", succeedsAt), RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Second, BackoffCoefficient: 1, MaximumAttempts: 2}}
			// The stream says how each ended.
			_ = workflow.ExecuteChildWorkflow(workflow.WithChildOptions(provider.ShareStream(ctx), options), research, succeedsAt).Get(ctx, nil)
		}
		return answers.Publish(ctx, "done")
	})
	require.NoError(t, env.GetWorkflowError())
	var standing []string
	for record, err := range answers.Subscribe(t.Context(), streams.UnderTest(), streambed.Beginning().SkipSuperseded()) {
		require.NoError(t, err)
		if record.Kind != streambed.Superseded {
			standing = append(standing, fmt.Sprint(record.Workflow(), ": ", record.Value, record.Outcome))
		}
	}
	require.Equal(t, []string{
		"research-2: finding 2", "research-2: source 2", "research-3: finding 2", "research-3: source 2", "research-3: failed", ": done",
	}, standing)
}

func TestReadingAnotherStream(t *testing.T) {
	env := suite.NewTestWorkflowEnvironment()
	streams := providertest.New(t, env)
	inbox := streams.Standalone("inbox")
	require.NoError(t, inbox.Create(t.Context(), streambed.Policy{}))
	p, err := questions.ProducerOn(t.Context(), inbox, streambed.ProducerOptions{})
	require.NoError(t, err)
	for i, question := range []string{"who", "what"} {
		env.RegisterDelayedCallback(func() {
			_, err := p.Append(t.Context(), question)
			require.NoError(t, err)
		}, time.Duration(i+1)*time.Hour)
	}
	env.RegisterDelayedCallback(func() { require.NoError(t, inbox.Close(t.Context())) }, 3*time.Hour)
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		for question, err := range questions.ReaderOn(ctx, streambed.Name{ID: "inbox"}).Values(ctx) {
			if err := errors.Join(err, answers.Publish(ctx, question+"?")); err != nil {
				return err
			}
		}
		return nil
	})
	require.NoError(t, env.GetWorkflowError())
	require.Equal(t, []string{"who?", "what?"}, providertest.Published(streams, answers))
}
