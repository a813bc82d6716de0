package provider_test

import (
	"context"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
)

// ownerPolls is the provider's bound on long polls for owners.
const ownerPolls = 32

// follow subscribes to a stream. It sends each record's error to ready, and then id to ended.
func (r *rig) follow(stream provider.Stream, id string, ready chan<- error, ended chan<- string) {
	go func() {
		for _, err := range tokens.Subscribe(r.ctx, stream) {
			ready <- err
		}
		ended <- id
	}()
}

func publishAndIdle(ctx workflow.Context) error {
	must(tokens.Publish(ctx, "ready"))
	return idle(ctx)
}

func TestATerminationIsNoticedWithOrWithoutALongPoll(t *testing.T) {
	t.Parallel()
	seen, counted := countCalls()
	r := newRig(t, counted).serve(publishAndIdle).apart()
	ids := r.startMany(ownerPolls + 4)
	ready, ended := make(chan error, 2*len(ids)), make(chan string, len(ids))
	awaitFullPolls := func() {
		r.eventually(func() bool {
			now, _ := seen.longPolls()
			return now == ownerPolls
		}, "every slot has a long poll")
	}
	for i, id := range ids {
		r.follow(r.streams.Workflow(id), id, ready, ended)
		require.NoError(t, <-ready)
		if i >= ownerPolls-1 {
			awaitFullPolls()
		}
	}
	// One that has no long poll, and then one that has.
	for _, id := range []string{ids[ownerPolls+1], ids[0]} {
		require.NoError(t, r.client.TerminateWorkflow(r.ctx, id, "", ""))
		require.Equal(t, id, <-ended)
		info, err := r.streams.Workflow(id).Describe(r.ctx)
		require.NoError(t, err)
		require.Equal(t, streambed.Terminated, info.Closed)
		require.Empty(t, ready, "no subscriber got an error")
		awaitFullPolls()
	}
}

func TestWaitingSubscribersLeaveTheNamespaceItsLongPolls(t *testing.T) {
	t.Parallel()
	if len(role()) == 0 {
		// The quota is the whole server's, so this test has one of its own.
		server, err := devserver.Start(t.Context(), os.Stderr, append(slices.Clone(serverSettings), "frontend.namespaceCount=100")...)
		require.NoError(t, err)
		defer func() { _ = server.Stop() }()
		cmd := child(t, t.Name(), "limited")
		cmd.Env = append(cmd.Env, serverVar+"="+server.Address+" "+server.Namespace)
		mustPass(t, cmd)
		return
	}
	seen, counted := countCalls()
	r := newLiveRig(t, counted)
	plain := dial(t, clientOptions())
	var waits []func() ([]string, error)
	// No worker polls this queue yet.
	ids := r.startMany(110)
	for _, id := range ids {
		waits = append(waits, r.subscribe(r.streams.Workflow(id), streambed.Beginning()), r.subscribe(r.streams.WorkflowActivity(id, "a"), streambed.Beginning()))
	}
	r.eventually(func() bool {
		now, _ := seen.longPolls()
		return now == ownerPolls
	}, "the 220 subscribers wait")

	serve(t, plain, "unrelated", worker.Options{}, func(ctx workflow.Context) error { return workflow.Sleep(ctx, time.Second) })
	run, err := plain.ExecuteWorkflow(r.ctx, client.StartWorkflowOptions{TaskQueue: "unrelated"}, "wf")
	require.NoError(t, err)
	require.NoError(t, run.Get(r.ctx, nil))

	r.serve(func(ctx workflow.Context) error { return tokens.Publish(ctx, "at last") })
	for i := 0; i < len(waits); i += 2 {
		r.ends(waits[i], "at last")
		r.ends(waits[i+1])
	}
	_, most := seen.longPolls()
	require.LessOrEqual(t, most, ownerPolls)
}

func TestIdleWorkflowsCostFewCalls(t *testing.T) {
	t.Parallel()
	for _, workflows := range slices.Compact([]int{scaled(100, 1000), scaled(100, 10_000)}) {
		t.Run(strconv.Itoa(workflows), func(t *testing.T) {
			seen, counted := countCalls()
			r := newRig(t, counted).serve(func(ctx workflow.Context) error {
				must(tokens.Publish(ctx, "ready"))
				_, err := decisions.Reader(ctx).Next(ctx)
				return err
			}).apart()
			ready, ended := make(chan error, 2*workflows), make(chan string, workflows)
			for _, id := range r.startMany(workflows) {
				r.follow(r.streams.Workflow(id), id, ready, ended)
				require.NoError(t, <-ready)
			}
			// Each new watch asks once.
			r.eventually(func() bool {
				seen.take()
				time.Sleep(time.Second)
				counts, _ := seen.take()
				return counts["DescribeWorkflowExecution"] == 0
			}, "the watches have begun")
			seconds := scaled(7, 60)
			time.Sleep(time.Duration(seconds) * time.Second)
			counts, total := seen.take()
			t.Logf("%d idle workflows, each with a reader and a subscriber: %.1f calls a second: %v", workflows, float64(total)/float64(seconds), counts)
			require.Positive(t, counts["ListWorkflowExecutions"])
			require.Less(t, total, 10*seconds)
			require.Empty(t, ended)
		})
	}
}

func TestCallLimit(t *testing.T) {
	t.Parallel()
	seen, counted := countCalls()
	r := newRig(t, counted, withProvider(provider.WithCallLimit(5))).apart()
	ctx, cancel := context.WithTimeout(r.ctx, 2*time.Second)
	defer cancel()
	var err error
	for err == nil {
		_, err = r.stream().Describe(ctx)
	}
	require.ErrorIs(t, err, context.DeadlineExceeded)
	_, total := seen.take()
	require.LessOrEqual(t, total, 5+2*5, "a second's worth at once, and then the rate")

	_, err = client.Dial(clientOptions(provider.New(r.store, provider.WithCallLimit(0))))
	require.ErrorIs(t, err, streambed.ErrInvalid)
}

func TestTheProvidersCallsAreNotInTheSDKsMetrics(t *testing.T) {
	t.Parallel()
	metrics, captured := newCapture()
	seen, counted := countCalls()
	r := newRig(t, captured, counted)
	before := len(metrics.of("temporal_request"))
	r.append("for a workflow that is not found")
	counts, _ := seen.take()
	require.Positive(t, counts["DescribeWorkflowExecution"])
	require.Len(t, metrics.of("temporal_request"), before)
	require.Empty(t, metrics.of("temporal_request_failure"))

	_, err := r.client.DescribeWorkflow(r.ctx, r.queue, "")
	require.Error(t, err)
	require.Len(t, metrics.of("temporal_request_failure"), 1, "the user's own call is counted")
}
