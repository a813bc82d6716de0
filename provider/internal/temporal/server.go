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

// IgnoreNotFound returns err, unless it matches [IsNotFound].
func IgnoreNotFound(err error) error {
	if IsNotFound(err) {
		return nil
	}
	return err
}
