//go:build node

package nodetest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web"
)

// echoUntilBye is a workflow that publishes the word of each update.
func echoUntilBye(ctx workflow.Context) error {
	over := false
	err := workflow.SetUpdateHandler(ctx, "say", func(ctx workflow.Context, word string) error {
		over = word == "bye"
		return provider.NewTopic[string]("tokens").Publish(ctx, word)
	})
	if err != nil {
		return err
	}
	return workflow.Await(ctx, func() bool { return over && workflow.AllHandlersFinished(ctx) })
}

func TestClientsFollowAnIDThatUpdateWithStartReuses(t *testing.T) {
	temporal, err := devserver.Start(t.Context(), t.Output(), `history.workflowIdReuseMinimalInterval="0s"`)
	require.NoError(t, err)
	defer func() { require.NoError(t, temporal.Stop()) }()
	streams, err := provider.Open(t.TempDir())
	require.NoError(t, err)
	defer func() { require.NoError(t, streams.Close()) }()
	c, err := client.Dial(temporal.ClientOptions(streams))
	require.NoError(t, err)
	defer c.Close()
	w := worker.New(c, "chat", worker.Options{})
	w.RegisterWorkflow(echoUntilBye)
	require.NoError(t, w.Start())
	defer w.Stop()

	handler, err := streams.Handler(anyone, web.Options{})
	require.NoError(t, err)
	mux := http.NewServeMux()
	site := httptest.NewServer(mux)
	defer site.Close()
	defer handler.Close()
	mux.Handle("/v1/", handler)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<!doctype html>") })
	mux.HandleFunc("POST /cut", func(http.ResponseWriter, *http.Request) { go site.CloseClientConnections() })
	mux.HandleFunc("POST /say/{id}/{word}", func(_ http.ResponseWriter, r *http.Request) {
		start := client.StartWorkflowOptions{ID: r.PathValue("id"), TaskQueue: "chat", WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING}
		_, err := c.UpdateWithStartWorkflow(r.Context(), client.UpdateWithStartWorkflowOptions{
			StartWorkflowOperation: c.NewWithStartWorkflowOperation(start, echoUntilBye),
			UpdateOptions:          client.UpdateWorkflowOptions{UpdateName: "say", Args: []any{r.PathValue("word")}, WaitForStage: client.WorkflowUpdateStageCompleted},
		})
		assert.NoError(t, err)
	})
	require.Equal(t, 3, vitest(t, "reuse.test.js", "", "SITE_URL="+site.URL))
}
