package provider_test

import (
	"context"
	"maps"
	"path"
	"strings"
	"sync"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
)

// calls counts, by method, the calls on a client's connection other than a worker's own.
type calls struct {
	mu       sync.Mutex
	byMethod map[string]int
	// held counts the long polls that are open, and mostHeld the most at once.
	held, mostHeld int
}

func countCalls() (*calls, option) {
	c := &calls{byMethod: map[string]int{}}
	return c, withClient(func(o *client.Options) {
		o.ConnectionOptions.DialOptions = append(o.ConnectionOptions.DialOptions, grpc.WithChainUnaryInterceptor(c.intercept))
	})
}

func (c *calls) intercept(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	name := path.Base(method)
	ofWorker := strings.HasSuffix(name, "TaskQueue") || strings.HasPrefix(name, "Respond") || strings.Contains(name, "Worker") || name == "GetSystemInfo"
	if !ofWorker && ctx.Err() == nil {
		get, _ := req.(*workflowservice.GetWorkflowExecutionHistoryRequest)
		held := 0
		if get.GetWaitNewEvent() || name == "PollActivityExecution" || name == "UpdateWorkflowExecution" {
			held = 1
		}
		c.add(name, 1, held)
		defer c.add(name, 0, -held)
	}
	return invoke(ctx, method, req, reply, conn, opts...)
}

func (c *calls) add(method string, begun, held int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if begun > 0 {
		c.byMethod[method] += begun
	}
	c.held += held
	c.mostHeld = max(c.mostHeld, c.held)
}

// take returns the counts since the last take, and their sum.
func (c *calls) take() (byMethod map[string]int, total int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	byMethod = maps.Clone(c.byMethod)
	for _, n := range byMethod {
		total += n
	}
	clear(c.byMethod)
	return byMethod, total
}

func (c *calls) longPolls() (now, most int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held, c.mostHeld
}

// apart has the rig's own calls, which a test makes, go through a client without the provider.
func (r *rig) apart() *rig {
	r.client = dial(r.t, clientOptions())
	return r
}
