package provider_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"

	"github.com/stretchr/testify/require"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web"
)

func allowAll(*http.Request, streambed.Name, web.Action) error { return nil }

// activityHandler returns a new handler that takes activities' appends, and so knows of no attempt.
func (r *rig) activityHandler() *web.Handler {
	handler, err := r.streams.Handler(allowAll, web.Options{Activities: true})
	require.NoError(r.t, err)
	r.t.Cleanup(handler.Close)
	return handler
}

// A foreigner is an attempt that the test has taken from the queue, as a worker without the plugin would.
type foreigner struct {
	*rig
	bare     client.Client
	token    []byte
	handler  http.Handler
	workflow string
	query    url.Values
}

// takeAttempt waits for the next attempt of any activity on the rig's queue.
func (r *rig) takeAttempt(handler http.Handler) foreigner {
	r.t.Helper()
	bare := dial(r.t, clientOptions())
	task, err := bare.WorkflowService().PollActivityTaskQueue(r.ctx, &workflowservice.PollActivityTaskQueueRequest{
		Namespace: temporalServer.Namespace, TaskQueue: &taskqueuepb.TaskQueue{Name: r.queue},
	})
	require.NoError(r.t, err)
	require.NotEmpty(r.t, task.GetTaskToken())
	return foreigner{r, bare, task.GetTaskToken(), handler, task.GetWorkflowExecution().GetWorkflowId(), url.Values{
		"run": {task.GetWorkflowExecution().GetRunId()}, "as": {task.GetActivityId()}, "topic": {tokens.Name()},
		"attempt": {fmt.Sprint(task.GetAttempt())}, "scheduled": {fmt.Sprint(task.GetCurrentAttemptScheduledTime().AsTime().UnixMilli())},
	}}
}

// with returns the attempt with one parameter changed.
func (f foreigner) with(name, value string) foreigner {
	f.query = maps.Clone(f.query)
	f.query.Set(name, value)
	return f
}

func (f foreigner) through(handler http.Handler) foreigner {
	f.handler = handler
	return f
}

// elsewhere returns the attempt, at a replica that has not heard of it.
func (f foreigner) elsewhere() foreigner { return f.through(f.activityHandler()) }

func (f foreigner) request(sequence int, values []string) *httptest.ResponseRecorder {
	body, err := json.Marshal(append([]string{}, values...))
	require.NoError(f.t, err)
	target := "/v1/workflow/" + url.PathEscape(f.workflow) + "?" + f.with("sequence", fmt.Sprint(sequence)).query.Encode()
	req, answer := httptest.NewRequestWithContext(f.ctx, http.MethodPost, target, strings.NewReader(string(body))), httptest.NewRecorder()
	req.Header.Set("Content-Type", "application/json")
	f.handler.ServeHTTP(answer, req)
	return answer
}

// appends returns the offset after the values.
func (f foreigner) appends(sequence int, values ...string) string {
	f.t.Helper()
	answer := f.request(sequence, values)
	require.Equal(f.t, http.StatusNoContent, answer.Code, "%s", answer.Body)
	return answer.Header().Get("Stream-Next-Offset")
}

// isRefused checks the status and the code of an append, such as "409 aborted", and returns its message.
func (f foreigner) isRefused(want string, sequence int, values ...string) string {
	f.t.Helper()
	answer := f.request(sequence, values)
	var problem struct{ Error, Message string }
	require.NoError(f.t, json.Unmarshal(answer.Body.Bytes(), &problem), "status %d", answer.Code)
	require.Equal(f.t, want, fmt.Sprint(answer.Code, " ", problem.Error), problem.Message)
	return problem.Message
}

// returns reports the attempt's result.
func (f foreigner) returns(err error) {
	f.t.Helper()
	require.NoError(f.t, f.bare.CompleteActivity(f.ctx, f.token, nil, err))
}
