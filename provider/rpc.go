package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	querypb "go.temporal.io/api/query/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// The SDK answers a task's queries after all its code, on the very instance that
// ran it. So a private query is how a task's publishes are tied to its token: a
// table by run would mix up two attempts that overlap in one process.
const (
	drainQuery = "streambed.commit"
	// drainAnswer starts the query's error, which unlike a result passes no codec. The commit's id follows.
	drainAnswer = "streambed commit "
)

// maxFailureDelay paces the failures of a task that keeps failing, which the server would retry at once.
const maxFailureDelay = 5 * time.Second

type (
	workflowTask = workflowservice.PollWorkflowTaskQueueResponse
	completion   = workflowservice.RespondWorkflowTaskCompletedRequest
	completed    = workflowservice.RespondWorkflowTaskCompletedResponse
)

// An arrival is what the provider saw of a task as it came. It rides in the private query.
type arrival struct {
	Token   []byte `json:"token"`
	Started int64  `json:"started"`
	Attempt int32  `json:"attempt"`
	// First says that no task of the run has completed.
	First bool `json:"first,omitempty"`
	// Speculative says that the task brought updates, so the server may not have written it down.
	Speculative bool `json:"speculative,omitempty"`
	// Chain is as much as the task's events tell, and Whole says that they are all of History.
	Chain chain `json:"chain"`
	Whole bool  `json:"whole,omitempty"`
}

// interceptRPC sees every call on the client's connection. It is inside the SDK's retries.
func (l *link) interceptRPC(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) (err error) {
	l.conn.CompareAndSwap(nil, conn)
	done, isCompletion := req.(*completion)
	if resp, ok := reply.(*completed); ok && isCompletion && !done.GetIntermediatePage() {
		err = l.p.server(conn, done.GetNamespace()).complete(ctx, done, func(done *completion) (*completed, error) {
			return resp, invoke(ctx, method, done, resp, conn, opts...)
		})
	} else {
		l.p.stampActivity(req)
		err = invoke(ctx, method, req, reply, conn, opts...)
	}
	if err != nil {
		return err
	}
	switch resp := reply.(type) {
	case *workflowTask:
		addDrainQuery(resp)
	case *workflowservice.StartWorkflowExecutionResponse:
		addDrainQuery(resp.GetEagerWorkflowTask())
	case *completed:
		addDrainQuery(resp.GetWorkflowTask())
	}
	return nil
}

func addDrainQuery(task *workflowTask) {
	if len(task.GetTaskToken()) == 0 || task.GetQuery() != nil {
		return
	}
	a := arrival{Token: task.GetTaskToken(), Started: task.GetStartedEventId(), Attempt: task.GetAttempt(), Speculative: len(task.GetMessages()) > 0}
	a.First = task.GetPreviousStartedEventId() == 0
	for _, event := range task.GetHistory().GetEvents() {
		if a.Chain.learn(event) {
			break
		}
	}
	a.Whole = a.Chain.First != "" && len(task.GetNextPageToken()) == 0
	data, _ := json.Marshal(a) // It has no field that can fail.
	if task.Queries == nil {
		task.Queries = map[string]*querypb.WorkflowQuery{}
	}
	task.Queries[drainQuery] = &querypb.WorkflowQuery{
		QueryType: drainQuery,
		Header:    &commonpb.Header{Fields: map[string]*commonpb.Payload{drainQuery: {Data: data}}},
	}
}

// complete sends a task's completion, with its commit around it.
func (s server) complete(ctx context.Context, req *completion, send func(*completion) (*completed, error)) error {
	answer, asked := req.GetQueryResults()[drainQuery]
	// The SDK sends the same request again on a retry, so it stays as it is.
	req = shallowCopy(req)
	req.QueryResults = maps.Clone(req.GetQueryResults())
	delete(req.QueryResults, drainQuery)

	id, drained := strings.CutPrefix(answer.GetErrorMessage(), drainAnswer)
	if c := s.p.commits.get(id); drained && c != nil {
		return c.complete(ctx, s, req, send)
	}
	if strings.HasPrefix(answer.GetErrorMessage(), "unknown queryType "+drainQuery) {
		// The workflow never began, or its worker shares only the connection. Either way it published nothing.
		_, err := send(req)
		return err
	}
	cause := errors.New("the SDK did not answer the provider's query; use a supported SDK version")
	if drained {
		cause = errors.New("the task took too long to complete")
	} else if asked {
		cause = fmt.Errorf("a context propagator or interceptor refused the provider's query: %s", answer.GetErrorMessage())
	}
	return s.refuse(ctx, req, 2, fmt.Errorf("%w: %w", ErrNotDrained, cause))
}

// refuse fails a task in place of completing it. Left unanswered, the run would stall for the task's timeout.
func (s server) refuse(ctx context.Context, req *completion, attempt int32, cause error) error {
	if errors.Is(cause, streambed.ErrStoreClosed) {
		cause = fmt.Errorf("%w; stop the workers before closing the provider or its store", cause)
	}
	count(s.metrics(), tasksRefused, "reason", reasonFor(cause))
	s.p.logger().Warn("streambed: refused to complete a Workflow Task, which will be retried", "Namespace", s.namespace, "Attempt", attempt, "Error", cause)
	if delay := min(time.Duration(attempt-1)*250*time.Millisecond, maxFailureDelay); flow.Pause(ctx, delay, nil) == nil {
		if err := s.failTask(ctx, req.GetTaskToken(), req.GetIdentity(), cause); err != nil && !isNotFound(err) {
			cause = errors.Join(cause, err)
		}
	}
	return evict(cause)
}

// evict returns an error that the SDK does not retry, and for which it drops the workflow instance.
func evict(cause error) error { return status.Error(codes.FailedPrecondition, cause.Error()) }

func shallowCopy(req *completion) *completion {
	copied := new(completion)
	req.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		copied.ProtoReflect().Set(field, value)
		return true
	})
	return copied
}
