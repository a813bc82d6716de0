package providertest_test

import (
	"fmt"
	"strings"

	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/providertest"
)

func Example() {
	whispers, shouts := provider.NewTopic[string]("whispers"), provider.NewTopic[string]("shouts")
	shout := func(ctx workflow.Context) error {
		whisper, err := whispers.Reader(ctx).Next(ctx)
		if err != nil {
			return err
		}
		return shouts.Publish(ctx, strings.ToUpper(whisper.Value))
	}

	t := new(exampleT) // in a test, its *testing.T
	defer func() { t.end() }()
	var suite testsuite.WorkflowTestSuite
	env := suite.NewTestWorkflowEnvironment()
	streams := providertest.New(t, env)
	providertest.Feed(streams, whispers, "hello")

	env.ExecuteWorkflow(shout)

	fmt.Println(providertest.Published(streams, shouts), env.GetWorkflowError())
	// Output: [HELLO] <nil>
}
