package temporal

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

const (
	callTimeout = 10 * time.Second
	// pollTimeout is above the time after which the server answers a long poll with nothing.
	pollTimeout = 70 * time.Second
	// retryFor is how long a call is retried while the server is busy or away.
	retryFor = 20 * time.Second
	// namespaceLife is how long a namespace's description is kept.
	namespaceLife = time.Minute
)

// An Endpoint is one namespace over one connection.
type Endpoint struct {
	conn      *grpc.ClientConn
	Namespace string
}

// A Server makes calls to an endpoint. All are safe to repeat.
type Server struct {
	Endpoint
	service  workflowservice.WorkflowServiceClient
	clients  *Clients
	priority Priority
}

// A Run is one run of a workflow. With no ID it is the newest.
type Run struct{ Workflow, ID string }

func (r Run) execution() *commonpb.WorkflowExecution {
	return &commonpb.WorkflowExecution{WorkflowId: r.Workflow, RunId: r.ID}
}

// With returns the same server for calls of another priority. They begin as [Foreground].
func (s Server) With(priority Priority) Server {
	s.priority = priority
	return s
}

// Metrics returns the handler of the endpoint's client.
func (s Server) Metrics() client.MetricsHandler {
	for _, c := range s.clients.All() {
		if c.Namespace == s.Namespace && c.conn.Load() == s.conn {
			return c.Metrics()
		}
	}
	return client.MetricsNopHandler
}

type method[Req, Resp any] func(context.Context, Req, ...grpc.CallOption) (Resp, error)

// callOnce is the one place where a call leaves the provider.
func callOnce[Req, Resp any](ctx context.Context, s Server, timeout time.Duration, send method[Req, Resp], req Req) (resp Resp, _ error) {
	if err := s.clients.Budget.spend(ctx, s.priority); err != nil {
		return resp, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return send(sdkhooks.WithoutMetrics(ctx), req)
}

// call retries while the server is busy or away.
func call[Req, Resp any](ctx context.Context, s Server, timeout time.Duration, send method[Req, Resp], req Req) (Resp, error) {
	return backoff.Retry(ctx, func() (Resp, error) {
		resp, err := callOnce(ctx, s, timeout, send, req)
		switch serviceerror.ToStatus(err).Code() {
		case codes.OK, codes.Unavailable, codes.ResourceExhausted, codes.DeadlineExceeded, codes.Aborted:
			return resp, err
		default:
			return resp, backoff.Permanent(err)
		}
	}, backoff.WithBackOff(flow.BackOff(25*time.Millisecond, 2*time.Second)), backoff.WithMaxElapsedTime(retryFor))
}

// IsNotFound reports whether the server does not have an execution, or has closed it.
// It is false for a namespace that is not found, which says nothing about a run.
func IsNotFound(err error) bool { return errors.As(err, new(*serviceerror.NotFound)) }

// A Namespace is what the server says of one.
type Namespace struct {
	// ID differs between clusters that use the same name. It is empty if the server would not say.
	ID        string
	Retention time.Duration
	asked     time.Time
}

// DescribeNamespace may give an answer of a minute ago. It never fails, since tasks
// wait on it: with no answer, streams are just not deleted.
func (s Server) DescribeNamespace(ctx context.Context) Namespace {
	if info, ok := s.clients.namespaces.Get(s.Endpoint); ok && time.Since(info.asked) < namespaceLife {
		return info
	}
	return s.DescribeNamespaceNow(ctx)
}

// DescribeNamespaceNow is [Server.DescribeNamespace] with no cache.
func (s Server) DescribeNamespaceNow(ctx context.Context) Namespace {
	bounded, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	resp, err := call(bounded, s, callTimeout, s.service.DescribeNamespace, &workflowservice.DescribeNamespaceRequest{Namespace: s.Namespace})
	info := Namespace{resp.GetNamespaceInfo().GetId(), resp.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration(), time.Now()}
	if ctx.Err() != nil {
		return info
	}
	if err != nil {
		s.clients.Logger().Warn("streambed: cannot describe the namespace, so its streams are not being deleted", "Namespace", s.Namespace, "Error", err)
	}
	s.clients.namespaces.Add(s.Endpoint, info)
	return info
}
