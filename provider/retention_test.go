package provider_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

// inNamespace registers a namespace on a server, and puts a rig's client there.
func inNamespace(t *testing.T, server *devserver.Server, name string, retention time.Duration) option {
	c := dial(t, server.ClientOptions())
	_, err := c.WorkflowService().RegisterNamespace(t.Context(), &workflowservice.RegisterNamespaceRequest{
		Namespace: name, WorkflowExecutionRetentionPeriod: durationpb.New(retention),
	})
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

// counting tells of each review.
type counting struct {
	protocol.Store
	reviews chan streambed.StreamID
}

func (c counting) Review(ctx context.Context, id streambed.StreamID, review protocol.Review) error {
	c.reviews <- id
	return c.Store.Review(ctx, id, review)
}

// reviewed returns an option, and a function that waits until a stream has had a review made due by it.
func reviewed() (option, func(*rig, streambed.StreamID)) {
	reviews := make(chan streambed.StreamID, 1000)
	return withStore(func(s protocol.Store) protocol.Store { return counting{s, reviews} }), func(r *rig, id streambed.StreamID) {
		r.t.Helper()
		info, err := r.store.Describe(r.ctx, id)
		require.NoError(r.t, err)
		for len(reviews) > 0 {
			<-reviews
		}
		require.NoError(r.t, r.store.Review(r.ctx, id, protocol.Review{Generation: info.Generation, Next: time.Now()}))
		r.eventually(func() bool { return len(reviews) > 0 && <-reviews == id }, "the stream is reviewed")
	}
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
		counted, review := reviewed()
		r := newRig(t, counted).serve(careless)
		run := r.start()
		require.NoError(t, run.Get(r.ctx, nil))
		info := r.describe()
		_, err := r.client.WorkflowService().DeleteWorkflowExecution(r.ctx, &workflowservice.DeleteWorkflowExecutionRequest{
			Namespace: temporalServer.Namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: r.queue, RunId: run.GetRunID()},
		})
		require.NoError(t, err)
		review(r, info.ID)
		require.True(t, r.exists(info.ID))
	})

	t.Run("not if kept, or never seen to close", func(t *testing.T) {
		t.Parallel()
		counted, review := reviewed()
		r := newRig(t, brief, counted, withProvider(provider.KeepStreams())).serve(careless)
		require.NoError(t, r.start().Get(r.ctx, nil))
		kept := r.describe()
		r.awaitHistoryGone("")
		review(r, kept.ID)
		require.Equal(t, []string{"kept"}, shown(collect(t, tokens.Subscribe(r.ctx, r.streams.Stream(kept.Name)))))

		require.NoError(t, r.store.Reconcile(r.ctx, kept.ID, kept.Generation, ""))
		r.close()
		r = newRig(t, brief, counted, inDir(r.dir))
		review(r, kept.ID)
		require.True(t, r.exists(kept.ID))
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
		counted, review := reviewed()
		for _, elsewhere := range []func() option{
			func() option {
				return withClient(func(o *client.Options) { o.HostPort, o.Namespace = empty.Address, name })
			},
			func() option { return inNamespace(t, empty, name, time.Second) },
		} {
			wrong := newRig(t, inDir(r.dir), counted, elsewhere())
			review(wrong, id)
			require.True(t, wrong.exists(id))
			require.NoError(t, wrong.streams.Close())
			require.NoError(t, wrong.store.Review(wrong.ctx, id, protocol.Review{Generation: wrong.stored().Generation}))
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
}
