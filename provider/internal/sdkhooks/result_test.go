package sdkhooks_test

import (
	"context"
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"

	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// An announcer passes the private signal on to a channel.
type announcer struct {
	interceptor.WorkflowInboundInterceptorBase
	ahead *workflow.Channel
}

func (a *announcer) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	if in.SignalName != sdkhooks.ResultSignal {
		return a.Next.HandleSignal(ctx, in)
	}
	(*a.ahead).SendAsync(true)
	return nil
}

func TestAnAnnouncementWinsABlockedSelectAheadOfTheResult(t *testing.T) {
	t.Parallel()
	var chosen journal[string]
	var ahead workflow.Channel
	r := (&rig{
		options: intercepting(func(next interceptor.WorkflowInboundInterceptorBase) interceptor.WorkflowInboundInterceptor {
			return &announcer{next, &ahead}
		}),
		arrive: func(task *sdkhooks.WorkflowTask) {
			for i, event := range task.GetHistory().GetEvents() {
				task.History.Events[i] = sdkhooks.AnnounceResult(event)
			}
		},
		workflow: func(ctx workflow.Context) error {
			ahead = workflow.NewBufferedChannel(ctx, 1)
			ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1}})
			selector := workflow.NewSelector(ctx)
			selector.AddFuture(workflow.ExecuteActivity(ctx, "unregistered"), func(workflow.Future) { chosen.add("result") })
			selector.AddReceive(ahead, func(c workflow.ReceiveChannel, _ bool) {
				c.ReceiveAsync(nil)
				chosen.add("announcement")
			})
			selector.Select(ctx)
			selector.Select(ctx)
			return nil
		},
	}).begin(t)
	r.finish()
	require.Equal(t, []string{"announcement", "result"}, chosen.all())
}

func TestOnlyTheSDKsOwnPagesHaveATasksKey(t *testing.T) {
	t.Parallel()
	var tasks, pages journal[sdkhooks.PageKey]
	c := dial(t, server, func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		err := invoke(ctx, method, req, reply, conn, opts...)
		if task := sdkhooks.TaskIn(reply); task != nil {
			tasks.add(sdkhooks.PageKeyOf(task))
			// With no events to go on, the SDK fetches them all.
			task.History.Events = task.GetHistory().GetEvents()[1:]
		}
		if key, page := sdkhooks.PageIn(req, reply); page != nil {
			pages.add(key)
		}
		return err
	})
	id := rand.Text()
	w := worker.New(c, id, worker.Options{})
	w.RegisterWorkflowWithOptions(func(workflow.Context) error { return nil }, workflow.RegisterOptions{Name: workflowType})
	require.NoError(t, w.Start())
	defer w.Stop()
	run, err := c.ExecuteWorkflow(testContext(t), client.StartWorkflowOptions{TaskQueue: id}, workflowType)
	require.NoError(t, err)
	require.NoError(t, run.Get(testContext(t), nil))
	ofTask := slices.DeleteFunc(pages.all(), func(key sdkhooks.PageKey) bool { return key != tasks.all()[0] })
	require.NotEmpty(t, ofTask)
	require.Greater(t, len(pages.all()), len(ofTask), "the wait for the result has a key of its own")
}
