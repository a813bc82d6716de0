package sdkhooks

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	commonpb "go.temporal.io/api/common/v1"
	querypb "go.temporal.io/api/query/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// The SDK answers a task's queries after all its code, on the very instance that ran it.
// So a private query, added to each task as it arrives, gives a hook at the task's end that
// knows the task's token. A table by run would mix up two attempts that overlap in one process.
const commitQuery = "streambed.commit"

// ErrCommitAnswer is the answer to the commit query. It is an error because a result would pass through the codec.
var ErrCommitAnswer = errors.New("streambed commit")

// ErrNoInstance says that the commit query found no workflow instance with the plugin. The
// workflow never began, or its worker shares only the connection of the plugin's client.
var ErrNoInstance = errors.New("no instance has the provider's query")

// A WorkflowTask is the message that carries one to a worker.
type WorkflowTask = workflowservice.PollWorkflowTaskQueueResponse

// A Completion is the worker's answer.
type Completion = workflowservice.RespondWorkflowTaskCompletedRequest

// Completed is the server's answer to that, which may carry the next task.
type Completed = workflowservice.RespondWorkflowTaskCompletedResponse

// AddCommitQuery adds the commit query to a task that has just arrived.
func AddCommitQuery(task *WorkflowTask) {
	if task.Queries == nil {
		task.Queries = map[string]*querypb.WorkflowQuery{}
	}
	task.Queries[commitQuery] = &querypb.WorkflowQuery{
		QueryType: commitQuery,
		Header:    &commonpb.Header{Fields: map[string]*commonpb.Payload{commitQuery: {Data: task.GetTaskToken()}}},
	}
}

// RegisterCommitQuery must be called in each instance: the SDK shows an interceptor only the queries that have a handler.
func RegisterCommitQuery(ctx workflow.Context) error {
	return workflow.SetQueryHandlerWithOptions(ctx, commitQuery, func() (bool, error) {
		return false, errors.New("this query is private to streambed")
	}, workflow.QueryHandlerOptions{Description: "Private to streambed"})
}

// CommitToken returns the token of the task that has just ended, or nil if the query is not the commit query.
func CommitToken(ctx workflow.Context, in *interceptor.HandleQueryInput) []byte {
	if in.QueryType != commitQuery {
		return nil
	}
	return interceptor.WorkflowHeader(ctx)[commitQuery].GetData()
}

// WithoutCommitAnswer returns a copy of a completion that the server can be sent, and an error unless
// the query was answered. The SDK sends the same request again on a retry, so that one stays as it is.
func WithoutCommitAnswer(req *Completion) (*Completion, error) {
	copied := new(Completion)
	req.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		copied.ProtoReflect().Set(field, value)
		return true
	})
	copied.QueryResults = maps.Clone(req.GetQueryResults())
	delete(copied.QueryResults, commitQuery)

	result, asked := req.GetQueryResults()[commitQuery]
	switch answer := result.GetErrorMessage(); {
	case answer == ErrCommitAnswer.Error():
		return copied, nil
	case strings.HasPrefix(answer, "unknown queryType "+commitQuery):
		return copied, ErrNoInstance
	case asked:
		return copied, fmt.Errorf("a context propagator or interceptor refused the provider's query: %s", answer)
	}
	return copied, errors.New("the SDK did not answer the provider's query; use a supported SDK version")
}

// Evict returns an error for a completion that the SDK does not retry, and for which it drops the workflow instance.
func Evict(cause error) error { return status.Error(codes.FailedPrecondition, cause.Error()) }
