package provider_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"

	"github.com/streambed/streambed"
)

func TestManySubscribersHoldFewLongPolls(t *testing.T) {
	t.Parallel()
	const polled, more = 32, 4
	var polls atomic.Int64
	r := newRig(t, withClient(func(o *client.Options) {
		o.ConnectionOptions.DialOptions = append(o.ConnectionOptions.DialOptions, grpc.WithChainUnaryInterceptor(
			func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				if get, ok := req.(*workflowservice.GetWorkflowExecutionHistoryRequest); ok && get.GetHistoryEventFilterType() == enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT {
					polls.Add(1)
					defer polls.Add(-1)
				}
				return invoke(ctx, method, req, reply, conn, opts...)
			}))
	})).serve(func(ctx workflow.Context) error {
		must(tokens.Publish(ctx, "ready"))
		return idle(ctx)
	})
	id := func(i int) string { return r.queue + strconv.Itoa(i) }
	ready, ended := make(chan error, polled+more), make(chan int, polled+more)
	subscribe := func(from, to int) {
		for i := from; i < to; i++ {
			_, err := r.client.ExecuteWorkflow(r.ctx, client.StartWorkflowOptions{ID: id(i), TaskQueue: r.queue}, "wf")
			require.NoError(t, err)
			go func() {
				for _, err := range tokens.Subscribe(r.ctx, r.streams.Workflow(id(i))) {
					ready <- err
				}
				ended <- i
			}()
		}
		for range to - from {
			require.NoError(t, <-ready)
		}
		r.eventually(func() bool { return polls.Load() == polled }, "the first workflows have a long poll each")
	}
	subscribe(0, polled)
	subscribe(polled, polled+more)

	// One that has no long poll, and then one that has.
	for _, i := range []int{polled + 1, 0} {
		require.NoError(t, r.client.TerminateWorkflow(r.ctx, id(i), "", ""))
		require.Equal(t, i, <-ended)
		info, err := r.streams.Workflow(id(i)).Describe(r.ctx)
		require.NoError(t, err)
		require.Equal(t, streambed.Terminated, info.Closed)
		require.Empty(t, ready, "no subscriber got an error")
		r.eventually(func() bool { return polls.Load() == polled }, "a long poll that ends passes to another workflow")
	}
}
