package main

import (
	"testing"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"

	"github.com/streambed/streambed/provider/providertest"
)

func Example() {
	main()
	// Output:
	// alert: 97 is too high
	// alert: 104 is too high
	// total: 294
}

// This is how the workflow's own author would test it, with no server.
func TestMonitor(t *testing.T) {
	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
	streams := providertest.New(t, env)
	env.OnActivity(Measure, mock.Anything).Return(nil)
	providertest.Feed(streams, readings, 3, 97)
	env.ExecuteWorkflow(Monitor)
	require.NoError(t, env.GetWorkflowError())
	require.Equal(t, []string{"97 is too high"}, providertest.Published(streams, alerts))
}
