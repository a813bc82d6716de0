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

func TestASubAgentsRetryUndoesItsDescendants(t *testing.T) {
	draft := func(ctx context.Context, attempt int32) error {
		p, err := answers.Producer(ctx)
		if err != nil {
			return err
		}
		return p.Send(ctx, fmt.Sprint("draft ", attempt))
	}
	leaf := func(ctx workflow.Context, attempt int32) error {
		return workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), draft, attempt).Get(ctx, nil)
	}
	middle := func(ctx workflow.Context) error {
		attempt := workflow.GetInfo(ctx).Attempt
		err := workflow.ExecuteChildWorkflow(workflow.WithWorkflowID(ctx, fmt.Sprint("leaf-", attempt)), leaf, attempt).Get(ctx, nil)
		return errors.Join(err, errors.New("not good enough"))
	}
	env := suite.NewTestWorkflowEnvironment()
	streams := providertest.New(t, env)
	env.RegisterActivity(draft)
	env.RegisterWorkflow(leaf)
	env.RegisterWorkflow(middle)
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		options := workflow.ChildWorkflowOptions{WorkflowID: "middle", RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Second, BackoffCoefficient: 1, MaximumAttempts: 2}}
		return workflow.ExecuteChildWorkflow(workflow.WithChildOptions(provider.ShareStream(ctx), options), middle).Get(ctx, nil)
	})
	require.ErrorContains(t, env.GetWorkflowError(), "not good enough")
	var standing []string
	for record, err := range answers.Subscribe(t.Context(), streams.UnderTest(), streambed.Beginning().SkipSuperseded()) {
		require.NoError(t, err)
		if record.Kind != streambed.Superseded {
			standing = append(standing, fmt.Sprint(record.Workflow(), ": ", record.Value, record.Outcome))
		}
	}
	require.Equal(t, []string{"leaf-2: draft 2", "middle: failed"}, standing)
}
