package provider

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/cenkalti/backoff/v5"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	failurepb "go.temporal.io/api/failure/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
)

const (
	callTimeout = 10 * time.Second
	// pollTimeout is above the time after which the server answers a long poll with nothing.
	pollTimeout = 70 * time.Second
	// retryFor is how long a call is retried while the server is busy or away.
	retryFor = 20 * time.Second
	// historyPage is small because what the provider seeks is near one end.
	historyPage = 64
)

// A server is one namespace of Temporal.
type server struct {
	service workflowservice.WorkflowServiceClient
	namespaceKey
	p *Provider
}

type namespaceKey struct {
	conn      *grpc.ClientConn
	namespace string
}

func (p *Provider) server(conn *grpc.ClientConn, namespace string) server {
	return server{workflowservice.NewWorkflowServiceClient(conn), namespaceKey{conn, namespace}, p}
}

type execution = commonpb.WorkflowExecution

// call makes one of the provider's own calls, all of which are safe to repeat.
func call[Req, Resp any](ctx context.Context, timeout time.Duration, method func(context.Context, Req, ...grpc.CallOption) (Resp, error), req Req) (Resp, error) {
	return backoff.Retry(ctx, func() (Resp, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		resp, err := method(ctx, req)
		switch serviceerror.ToStatus(err).Code() {
		case codes.OK, codes.Unavailable, codes.ResourceExhausted, codes.DeadlineExceeded, codes.Aborted:
			return resp, err
		default:
			return resp, backoff.Permanent(err)
		}
	}, backoff.WithBackOff(newBackOff(2*time.Second)), backoff.WithMaxElapsedTime(retryFor))
}

// isNotFound is false for a namespace that is not found, which says nothing about a run.
func isNotFound(err error) bool { return errors.As(err, new(*serviceerror.NotFound)) }

func (s server) describe(ctx context.Context, run *execution) (*workflowpb.WorkflowExecutionInfo, error) {
	resp, err := call(ctx, callTimeout, s.service.DescribeWorkflowExecution,
		&workflowservice.DescribeWorkflowExecutionRequest{Namespace: s.namespace, Execution: run})
	return resp.GetWorkflowExecutionInfo(), err
}

// history yields a run's events from the first. With wait it goes on until the run closes.
func (s server) history(ctx context.Context, run *execution, only enumspb.HistoryEventFilterType, wait bool) iter.Seq2[*historypb.HistoryEvent, error] {
	timeout := callTimeout
	if wait {
		timeout = pollTimeout
	}
	return paged(func(token []byte) (*historypb.History, []byte, error) {
		resp, err := call(ctx, timeout, s.service.GetWorkflowExecutionHistory, &workflowservice.GetWorkflowExecutionHistoryRequest{
			Namespace: s.namespace, Execution: run, MaximumPageSize: historyPage, NextPageToken: token,
			HistoryEventFilterType: only, WaitNewEvent: wait, SkipArchival: true,
		})
		// A server can be set to send events as it stores them.
		history := resp.GetHistory()
		for _, blob := range resp.GetRawHistory() {
			if history == nil {
				history = new(historypb.History)
			}
			err = errors.Join(err, proto.UnmarshalOptions{Merge: true}.Unmarshal(blob.GetData(), history))
		}
		return history, resp.GetNextPageToken(), err
	})
}

// historyBackward yields a run's events from the last.
func (s server) historyBackward(ctx context.Context, run *execution) iter.Seq2[*historypb.HistoryEvent, error] {
	return paged(func(token []byte) (*historypb.History, []byte, error) {
		resp, err := call(ctx, callTimeout, s.service.GetWorkflowExecutionHistoryReverse, &workflowservice.GetWorkflowExecutionHistoryReverseRequest{
			Namespace: s.namespace, Execution: run, MaximumPageSize: historyPage, NextPageToken: token,
		})
		return resp.GetHistory(), resp.GetNextPageToken(), err
	})
}

func paged(fetch func(token []byte) (*historypb.History, []byte, error)) iter.Seq2[*historypb.HistoryEvent, error] {
	return func(yield func(*historypb.HistoryEvent, error) bool) {
		var token []byte
		for {
			history, next, err := fetch(token)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, event := range history.GetEvents() {
				if !yield(event, nil) {
					return
				}
			}
			if token = next; len(token) == 0 {
				return
			}
		}
	}
}

// signal sends one of the provider's signals. The server takes one for each request id.
func (s server) signal(ctx context.Context, run *execution, name, requestID string, input *commonpb.Payloads) error {
	_, err := call(ctx, callTimeout, s.service.SignalWorkflowExecution, &workflowservice.SignalWorkflowExecutionRequest{
		Namespace: s.namespace, WorkflowExecution: run, SignalName: name, Input: input,
		RequestId: requestID, Identity: stamp{home: s.p.store.ID()}.onto("streambed"),
	})
	return err
}

// failTask fails a Workflow Task, which the server then retries.
func (s server) failTask(ctx context.Context, token []byte, identity string, cause error) error {
	_, err := call(ctx, callTimeout, s.service.RespondWorkflowTaskFailed, &workflowservice.RespondWorkflowTaskFailedRequest{
		Namespace: s.namespace, TaskToken: token, Identity: identity,
		Cause: enumspb.WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE,
		Failure: &failurepb.Failure{
			Message: cause.Error(), Source: "streambed",
			FailureInfo: &failurepb.Failure_ApplicationFailureInfo{ApplicationFailureInfo: &failurepb.ApplicationFailureInfo{Type: "Streambed"}},
		},
	})
	return err
}
