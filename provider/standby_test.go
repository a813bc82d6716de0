package provider_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"

	"github.com/streambed/streambed"
)

// withHistoryLength has the server say that every run has so many events.
func withHistoryLength(events int64) option {
	return withClient(func(o *client.Options) {
		o.ConnectionOptions.DialOptions = append(o.ConnectionOptions.DialOptions, grpc.WithChainUnaryInterceptor(
			func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				err := invoke(ctx, method, req, reply, conn, opts...)
				if described, ok := reply.(*workflowservice.DescribeWorkflowExecutionResponse); ok && err == nil {
					described.WorkflowExecutionInfo.HistoryLength = events
				}
				return err
			}))
	})
}

func TestAStandbyWaitsOutThePauseOfALongHistory(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(echoing(""))
	r.append("first")
	r.start()
	_, err := first(decisions.Subscribe(r.ctx, r.stream()))
	require.NoError(t, err)
	r.stopWorkers()
	require.NoError(t, r.streams.Close())

	signalled := make(chan time.Time, 1)
	standby := newRig(t, onQueue(r.queue), onStore(r.store), withHistoryLength(12_000), withNetwork(func(_ *signalRequest, send func() error) error {
		select {
		case signalled <- time.Now():
		default:
		}
		return send()
	}))
	before := time.Now()
	cursor := standby.append("second")
	select {
	case at := <-signalled:
		require.Greater(t, at.Sub(before), 3*time.Second, "1 second for the process with the turn, and the 2 that it may pause")
	case <-r.ctx.Done():
		require.FailNow(t, "the standby sent no wake")
	}
	_, err = first(decisions.Subscribe(r.ctx, standby.serve(echoing("")).stream(), streambed.After(cursor)))
	require.NoError(t, err)
}
