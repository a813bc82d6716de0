package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
)

func TestAffectedListsTheResetOfAWorkflowThatReadLostRecords(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	temporal, err := devserver.Start(ctx, t.Output())
	require.NoError(t, err)
	defer func() { require.NoError(t, temporal.Stop()) }()
	const id = "table 5's order"
	dir, backup := newStore(t, func(s *seeder) { s.create(workflowName(temporal.Namespace, id, "")) }), t.TempDir()
	require.NoError(t, os.CopyFS(backup, os.DirFS(dir)))
	env := []string{"TEMPORAL_NAMESPACE=" + temporal.Namespace, "TEMPORAL_ADDRESS=" + temporal.Address}
	original, restored := inDir(t, dir).with(env...), inDir(t, backup).with(env...)
	original.feed(`{"Item": "tea"}`, "append", "-w", id, "-t", "orders").exits(exitDone)
	original.feed(`hot`, "append", "-w", id, "-t", "notes", "--text").exits(exitDone)

	streams, err := provider.Open(dir)
	require.NoError(t, err)
	c, err := client.Dial(temporal.ClientOptions(streams))
	require.NoError(t, err)
	defer c.Close()
	w := worker.New(c, "cafe", worker.Options{})
	w.RegisterWorkflow(takeOrder)
	require.NoError(t, w.Start())
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: id, TaskQueue: "cafe", WorkflowExecutionTimeout: patience}, takeOrder)
	require.NoError(t, err)
	require.NoError(t, run.Get(ctx, nil))
	w.Stop()
	require.NoError(t, streams.Close())

	var listed string
	// The server's list of workflows is a moment behind.
	require.Eventually(t, func() bool {
		listed = restored.ok("affected", "--since", "1h")
		return listed != ""
	}, patience, patience/100)
	require.Contains(t, listed, fmt.Sprintf("--workflow-id %s --run-id %s --event-id 4 ", shellWord(id), run.GetRunID()))
	require.JSONEq(t, fmt.Sprintf(`{"workflowId":%q,"runId":%q,"eventId":4,"running":false,"canReplay":false}`, id, run.GetRunID()), restored.ok("affected", "--json"))
	require.Empty(t, original.ok("affected"))
	require.Contains(t, restored.fails(exitUsage, "affected", "--since", "monday"), "such as 90m")
}
