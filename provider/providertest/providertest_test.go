package providertest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/providertest"
)

var (
	questions = provider.NewTopic[string]("questions")
	answers   = provider.NewTopic[string]("answers")
	suite     testsuite.WorkflowTestSuite
)

// shout answers questions until none has come for an hour.
func shout(ctx workflow.Context) error {
	reader := questions.Reader(ctx)
	for quiet := false; !quiet; {
		selector := workflow.NewSelector(ctx).AddFuture(workflow.NewTimer(ctx, time.Hour), func(workflow.Future) { quiet = true })
		reader.AddToSelector(ctx, selector, func(record provider.Record[string], _ error) { _ = answers.Publish(ctx, strings.ToUpper(record.Value)) })
		selector.Select(ctx)
	}
	return answers.Finish(ctx)
}

func TestFeedAndPublished(t *testing.T) {
	env := suite.NewTestWorkflowEnvironment()
	env.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: "an id of the test's own"})
	zipped := converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true}))
	env.SetDataConverter(zipped)
	streams := providertest.New(t, env, providertest.Options{DataConverter: zipped})
	providertest.Feed(streams, questions, "who", "what")
	env.RegisterDelayedCallback(func() {
		require.Equal(t, []string{"WHO", "WHAT"}, providertest.Published(streams, answers))
		providertest.Feed(streams, questions, "why")
	}, 59*time.Minute)

	env.ExecuteWorkflow(shout)
	require.NoError(t, env.GetWorkflowError())
	require.Equal(t, []string{"WHO", "WHAT", "WHY"}, providertest.Published(streams, answers))
	var kinds []streambed.Kind
	for record, err := range answers.Subscribe(t.Context(), streams.UnderTest(), streambed.Last(2)) {
		require.NoError(t, err)
		kinds = append(kinds, record.Kind)
	}
	require.Equal(t, []streambed.Kind{streambed.Data, streambed.Finish}, kinds)
}

func count(ctx context.Context, n int) error {
	p, err := questions.Producer(ctx)
	for i := 0; i < n && err == nil; i++ {
		_, err = p.Append(ctx, fmt.Sprint(i))
	}
	return err
}

// tally returns how many records its log has when the activity ends, and truncates all but one.
func tally(ctx workflow.Context) (n int, _ error) {
	log, err := provider.Watch(ctx)
	if err == nil {
		err = workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), count, 1500).Get(ctx, nil)
	}
	if err != nil {
		return 0, err
	}
	for _, err := range questions.Snapshot(ctx, log, 0) {
		if err != nil {
			return 0, err
		}
		n++
	}
	err = errors.Join(answers.Publish(ctx, "done"), log.Flush(ctx))
	return n, errors.Join(err, log.Truncate(ctx, log.EndOffset()-1))
}

func TestActivitiesRealAndMocked(t *testing.T) {
	for mocked, want := range map[bool]int{false: 1500, true: 2} {
		env := suite.NewTestWorkflowEnvironment()
		streams := providertest.New(t, env)
		if env.RegisterActivity(count); mocked {
			env.OnActivity(count, mock.Anything, mock.Anything).Return(func(context.Context, int) error {
				providertest.Feed(streams, questions, "a", "b")
				return nil
			})
		}
		env.ExecuteWorkflow(tally)
		var n int
		require.NoError(t, env.GetWorkflowResult(&n))
		require.Equal(t, want, n)
		require.Empty(t, providertest.Published(streams, questions))
		require.Equal(t, []string{"done"}, providertest.Published(streams, answers))
	}
}

func TestActivityEnvironment(t *testing.T) {
	env := suite.NewTestActivityEnvironment()
	streams := providertest.New(t, env)
	env.RegisterActivity(count)
	_, err := env.ExecuteActivity(count, 2)
	require.NoError(t, err)
	require.Equal(t, []string{"0", "1"}, providertest.Published(streams, questions))
}

func TestChildHasItsOwnStream(t *testing.T) {
	env := suite.NewTestWorkflowEnvironment()
	hooks := provider.Hooks{Start: func(ctx workflow.Context) { _ = questions.Publish(ctx, workflow.GetInfo(ctx).WorkflowType.Name) }}
	streams := providertest.New(t, env, providertest.Options{Provider: []provider.Option{provider.WithHooks(hooks)}})
	env.RegisterWorkflow(shout)
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		return workflow.ExecuteChildWorkflow(workflow.WithWorkflowID(ctx, "child"), shout).Get(ctx, nil)
	})
	require.NoError(t, env.GetWorkflowError())
	require.Empty(t, providertest.Published(streams, answers))
	var got []string
	for record, err := range answers.Subscribe(t.Context(), streams.Workflow("child")) {
		require.NoError(t, err)
		got = append(got, record.Value)
	}
	require.Equal(t, []string{"SHOUT", ""}, got)
}

func TestWithoutItTheErrorSaysSo(t *testing.T) {
	env := suite.NewTestWorkflowEnvironment()
	env.ExecuteWorkflow(shout)
	require.ErrorContains(t, env.GetWorkflowError(), "providertest")
}
