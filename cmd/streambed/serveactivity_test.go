package main

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// hearActivity is a workflow that returns the first word which its activity has written.
func hearActivity(ctx workflow.Context) (string, error) {
	reader := words.Reader(ctx)
	options := workflow.ActivityOptions{TaskQueue: "speaker", StartToCloseTimeout: patience}
	if err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), "speak").Get(ctx, nil); err != nil {
		return "", err
	}
	heard, err := reader.Next(ctx)
	return heard.Value, err
}

func anActivityAppends(t *testing.T, temporal *cluster) {
	sh := shell{t, []string{"STREAMBED_WRITE_TOKEN=writer", "STREAMBED_READ_TOKEN=reader", "STREAMBED_LINK_KEY=" + newLinkKey(), "TEMPORAL_NAMESPACE=" + temporal.Namespace}}
	s := sh.prepareServer(t.TempDir(), append(anyPorts, "--temporal-address", temporal.Address, "--codec-endpoint", newCodecServer(t).endpoint, "--codec-auth", codecAuth)...).ready()
	options := temporal.ClientOptions()
	options.DataConverter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), zipping)
	work(t, options, s.store("writer"), "hearer", hearActivity)

	// This worker has no provider, like one in another language. The test makes its requests.
	running, posted := make(chan activity.Info, 1), make(chan struct{})
	speaker := worker.New(temporal.Client, "speaker", worker.Options{DisableWorkflowWorker: true})
	speaker.RegisterActivityWithOptions(func(ctx context.Context) error {
		running <- activity.GetInfo(ctx)
		select {
		case <-posted:
		case <-t.Context().Done():
		}
		return nil
	}, activity.RegisterOptions{Name: "speak"})
	require.NoError(t, speaker.Start())
	t.Cleanup(speaker.Stop)
	run, err := dialTemporal(t, options).ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: "hearer", TaskQueue: "hearer"}, hearActivity)
	require.NoError(t, err)

	self := <-running
	query := fmt.Sprintf("&as=%s&attempt=%d&scheduled=%d&sequence=0&topic=words", self.ActivityID, self.Attempt, self.StartedTime.UnixMilli())
	path, link := "/v1/workflow/hearer?run="+run.GetRunID(), sh.link("-w", "hearer", "-r", run.GetRunID())
	require.Equal(t, http.StatusUnauthorized, s.do(http.MethodPost, path+query, `["nobody"]`, asJSON).status)
	require.Equal(t, http.StatusForbidden, s.do(http.MethodPost, path+query, `["reader"]`, asJSON, "Authorization: Bearer reader").status)
	require.Equal(t, http.StatusForbidden, s.do(http.MethodPost, link+query, `["link"]`, asJSON).status)
	written := s.do(http.MethodPost, path+query, `["writer"]`, asJSON, "Authorization: Bearer writer")
	require.Equal(t, http.StatusNoContent, written.status, written.body)
	close(posted)

	var heard string
	require.NoError(t, run.Get(t.Context(), &heard))
	require.Equal(t, "writer", heard)
	require.Contains(t, s.get(link).body, `"value":"writer"`)
	stored := s.shell().with("STREAMBED_TOKEN=reader").ok("tail", "-w", "hearer", "--namespace", temporal.Namespace, "--json")
	require.Contains(t, stored, `"encoding":"binary/zlib"`)
}
