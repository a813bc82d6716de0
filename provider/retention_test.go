package provider_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
)

// inNamespace registers a namespace on a server, and puts a rig's client there.
func inNamespace(t *testing.T, server *devserver.Server, name string, retention time.Duration, more ...func(*workflowservice.RegisterNamespaceRequest)) option {
	req := &workflowservice.RegisterNamespaceRequest{Namespace: name, WorkflowExecutionRetentionPeriod: durationpb.New(retention)}
	for _, f := range more {
		f(req)
	}
	_, err := dial(t, server.ClientOptions()).WorkflowService().RegisterNamespace(t.Context(), req)
	require.NoError(t, err)
	return withClient(func(o *client.Options) { o.HostPort, o.Namespace = server.Address, name })
}

func (r *rig) awaitHistoryGone(runID string) {
	r.t.Helper()
	r.eventually(func() bool {
		_, err := r.client.DescribeWorkflow(r.ctx, r.queue, runID)
		return errors.As(err, new(*serviceerror.NotFound))
	}, "the server deletes the History")
}

func (r *rig) exists(id streambed.StreamID) bool {
	_, err := r.store.Describe(r.ctx, id)
	if err != nil {
		require.ErrorIs(r.t, err, streambed.ErrNotFound)
	}
	return err == nil
}

func TestRetention(t *testing.T) {
	t.Parallel()
	const retention = 2 * time.Second
	brief := inNamespace(t, temporalServer, rand.Text(), retention)

	t.Run("a stream goes with its History", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, brief).serve(careless)
		require.NoError(t, r.streams.Standalone("stays").Create(r.ctx, streambed.Policy{}))
		require.NoError(t, r.streams.Standalone("stays").Close(r.ctx))
		require.NoError(t, r.start().Get(r.ctx, nil))
		id := r.describe().ID
		r.eventually(func() bool { return !r.exists(id) }, "the stream is deleted")
		_, err := r.client.DescribeWorkflow(r.ctx, r.queue, "")
		require.ErrorAs(t, err, new(*serviceerror.NotFound), "not before its History")
		require.Equal(t, "stays", r.stored().Name.ID)
	})

	t.Run("terminated with nobody looking", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, inNamespace(t, temporalServer, rand.Text(), 12*time.Second))
		r.serve(func(ctx workflow.Context) error { return errors.Join(careless(ctx), idle(ctx)) }).start()
		r.eventually(func() bool {
			infos, _ := r.store.List(r.ctx, streambed.ListRequest{})
			return len(infos) == 1 && infos[0].End == 1
		}, "the workflow publishes")
		id := r.stored().ID
		require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test"))
		r.eventually(func() bool { return !r.exists(id) }, "the stream is deleted")
	})

	t.Run("not while the retention runs, though the History was deleted by hand", func(t *testing.T) {
		t.Parallel()
		reviews := new(reviewLog)
		r := newRig(t, reviews.option()).serve(careless)
		run := r.start()
		require.NoError(t, run.Get(r.ctx, nil))
		info := r.describe()
		r.deleteRun(run.GetRunID())
		reviews.await(r, info.ID)
		require.True(t, r.exists(info.ID))
	})

	t.Run("not if kept", func(t *testing.T) {
		t.Parallel()
		reviews := new(reviewLog)
		r := newRig(t, brief, reviews.option(), withProvider(provider.KeepStreams())).serve(careless)
		require.NoError(t, r.start().Get(r.ctx, nil))
		kept := r.describe()
		r.awaitHistoryGone("")
		reviews.await(r, kept.ID)
		require.Equal(t, []string{"kept"}, shown(collect(t, tokens.Subscribe(r.ctx, r.streams.Stream(kept.Name)))))
	})

	t.Run("not by the word of another cluster", func(t *testing.T) {
		t.Parallel()
		name := rand.Text()
		home := inNamespace(t, temporalServer, name, retention)
		r := newRig(t, home).serve(careless)
		require.NoError(t, r.start().Get(r.ctx, nil))
		id := r.describe().ID
		r.close()
		r.awaitHistoryGone("")

		empty, err := devserver.Start(t.Context(), os.Stderr, serverSettings...)
		require.NoError(t, err)
		t.Cleanup(func() { _ = empty.Stop() })
		reviews := new(reviewLog)
		for _, elsewhere := range []func() option{
			func() option {
				return withClient(func(o *client.Options) { o.HostPort, o.Namespace = empty.Address, name })
			},
			func() option { return inNamespace(t, empty, name, time.Second) },
		} {
			wrong := newRig(t, inDir(r.dir), reviews.option(), elsewhere())
			reviews.awaitPass(wrong)
			require.True(t, wrong.exists(id))
			wrong.close()
		}
		r = newRig(t, inDir(r.dir), home)
		r.eventually(func() bool { return !r.exists(id) }, "its own cluster's word does delete it")
	})

	t.Run("a long chain lets go of each run", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, brief)
		r.appendApart("read")
		r.serve(func(ctx workflow.Context, continued bool) error {
			if continued {
				return idle(ctx)
			}
			take(ctx, tokens.Reader(ctx), 1)
			must(act(ctx, []string{"from an activity"}).Get(ctx, nil))
			return workflow.NewContinueAsNewError(ctx, "wf", true)
		}, sendAll).start(false)
		r.eventually(func() bool { return r.describe().End == 2 }, "the activity writes")
		record, err := first(tokens.Subscribe(r.ctx, r.stream(), streambed.At(1)))
		require.NoError(t, err)
		id := r.describe().ID
		require.NoError(t, r.stream().Truncate(r.ctx, 2))
		require.Contains(t, r.onDisk(id), int64(0), "pinned while the first run's History exists")
		r.eventually(func() bool { return len(r.onDisk(id)) == 0 }, "reclaimed once it is gone")
		state, err := r.store.DescribeProducer(r.ctx, id, record.Producer)
		require.NoError(t, err)
		require.Zero(t, state, "its activities' dedupe state goes too")
		require.Empty(t, r.describe().Closed)
	})

	t.Run("an activity's state in another stream goes with its run", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, brief)
		shared := r.streams.Standalone("shared")
		require.NoError(t, shared.Create(r.ctx, streambed.Policy{}))
		r.serve(func(ctx workflow.Context, continued bool) error {
			must(act(ctx).Get(ctx, nil))
			switch {
			case continued:
				return idle(ctx)
			case workflow.GetInfo(ctx).Attempt == 1:
				return errors.New("the retry undoes this run's work")
			}
			return workflow.NewContinueAsNewError(ctx, "wf", true)
		}, func(ctx context.Context) error {
			p, err := tokens.ProducerOn(ctx, shared, streambed.ProducerOptions{})
			if err != nil {
				return err
			}
			return p.Send(ctx, "from an activity")
		}).startWith(client.StartWorkflowOptions{RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond}}, false)
		info, err := shared.Describe(r.ctx)
		require.NoError(t, err)
		awaitProducers := func(n int, what string) {
			r.eventually(func() bool {
				in, err := r.store.Inspect(r.ctx, streambed.InspectRequest{Stream: info.ID})
				return err == nil && in.Info.End == 3 && len(in.Producers) == n
			}, what)
		}
		awaitProducers(1, "the earlier runs' go while the chain goes on")
		r.signal("stop")
		awaitProducers(0, "the last run's goes with its stream")
	})
}
