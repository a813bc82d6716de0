package provider_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/operatorservice/v1"
	replicationpb "go.temporal.io/api/replication/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

// pastSecondAnswer is older than the stream of a deleted workflow must be, and far short of the retention of a day.
const pastSecondAnswer = 2 * time.Hour

func publishesAndIdles(ctx workflow.Context) error { return errors.Join(careless(ctx), idle(ctx)) }

// unwatched stops a rig's provider, so that it sees nothing of what follows.
func (r *rig) unwatched() {
	r.stopWorkers()
	require.NoError(r.t, r.streams.Close())
}

// restart returns a rig with a new provider, on the same store and workflow id.
func (r *rig) restart(options ...option) *rig {
	r.close()
	return newRig(r.t, append(options, inDir(r.dir), onQueue(r.queue))...)
}

// lastError reads a stream to its end.
func (r *rig) lastError(name streambed.Name) (values []string, _ error) {
	for record, err := range tokens.Subscribe(r.ctx, r.streams.Stream(name)) {
		if err != nil {
			return values, err
		}
		values = append(values, show(record))
	}
	return values, nil
}

// replicated has the server say that a second cluster has the namespace too, and whether that is the active one.
func replicated(standby *atomic.Bool) option {
	return withClient(func(o *client.Options) {
		o.ConnectionOptions.DialOptions = append(o.ConnectionOptions.DialOptions, grpc.WithChainUnaryInterceptor(
			func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				err := invoke(ctx, method, req, reply, conn, opts...)
				if described, ok := reply.(*workflowservice.DescribeNamespaceResponse); ok && err == nil {
					config := described.GetReplicationConfig()
					config.Clusters = append(config.Clusters, &replicationpb.ClusterReplicationConfig{ClusterName: "far"})
					if standby.Load() {
						config.ActiveClusterName = "far"
					}
				}
				return err
			}))
	})
}

func TestAGoneOwnersStream(t *testing.T) {
	t.Parallel()
	daily := inNamespace(t, temporalServer, rand.Text(), 24*time.Hour)
	// deleted returns the open stream of a workflow that was deleted as it ran, with no provider to see that.
	deleted := func(t *testing.T, namespace option) (*rig, streambed.Info) {
		r := newRig(t, namespace).serve(publishesAndIdles)
		run := r.start()
		stream := r.everyStream(1, 1)[0]
		r.unwatched()
		r.deleteRun(run.GetRunID())
		return r, stream
	}
	// staysOpen checks that neither a subscriber nor a review takes the cluster's word.
	staysOpen := func(r *rig, reviews *reviewLog, stream streambed.Info) {
		_, err := r.lastError(stream.Name)
		require.ErrorContains(r.t, err, "not known to be its own")
		r.makeDue(stream.ID)
		reviews.awaitPass(r)
		require.Empty(r.t, r.outcomeOf(stream.ID))
	}

	t.Run("goes with those of its activity and its channel", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, daily, (&reviewLog{age: pastSecondAnswer}).option())
		r.serve(func(ctx workflow.Context) error {
			return errors.Join(careless(ctx), act(ctx).Get(ctx, nil))
		}, func(ctx context.Context) error {
			p, err := tokens.ProducerOn(ctx, provider.ActivityStream(ctx), streambed.ProducerOptions{})
			if err == nil {
				err = p.Send(ctx, "own")
			}
			<-ctx.Done()
			return err
		})
		run := r.start()
		r.notify("@linked", 1)
		streams := r.everyStream(3, 3)
		var ended error
		for _, ended = range tokens.Subscribe(r.ctx, r.stream()) {
			if ended == nil {
				r.deleteRun(run.GetRunID())
			}
		}
		// The server terminates it first, which the subscriber's long poll may see.
		if ended != nil {
			require.ErrorContains(t, ended, "it was deleted")
		}
		// Each is reviewed within the hour.
		r.makeDue(idsOf(streams)...)
		r.everyStream(0, 0)
	})

	t.Run("tells its subscriber why it ends, and waits for a second answer", func(t *testing.T) {
		t.Parallel()
		r, stream := deleted(t, daily)
		reviews := new(reviewLog)
		r = r.restart(daily, reviews.option())
		values, err := r.lastError(stream.Name)
		require.Equal(t, []string{"kept"}, values)
		require.ErrorIs(t, err, streambed.ErrNotFound)
		require.ErrorContains(t, err, "it was deleted")
		reviews.await(r, stream.ID)
		require.Equal(t, streambed.Ended, r.outcomeOf(stream.ID))

		r = r.restart(daily, (&reviewLog{age: pastSecondAnswer}).option())
		r.makeDue(stream.ID)
		r.everyStream(0, 0)
	})

	t.Run("goes if it was terminated and expired while no provider ran", func(t *testing.T) {
		t.Parallel()
		brief := inNamespace(t, temporalServer, rand.Text(), time.Second)
		r := newRig(t, brief).serve(publishesAndIdles, func(ctx context.Context) error {
			err := sendAll(ctx, []string{"own"})
			<-ctx.Done()
			return err
		})
		r.start()
		activity := r.startActivity()
		r.everyStream(2, 2)
		require.NoError(t, r.streams.Close())
		require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test"))
		require.NoError(t, activity.Terminate(r.ctx, client.TerminateActivityOptions{}))
		r.awaitHistoryGone("")
		r.restart(brief).everyStream(0, 0)
	})

	t.Run("stays while any run of its chain does", func(t *testing.T) {
		t.Parallel()
		wf := func(ctx workflow.Context, runs int) error {
			if runs > 1 {
				return errors.Join(careless(ctx), workflow.NewContinueAsNewError(ctx, "wf", runs-1))
			}
			return publishesAndIdles(ctx)
		}
		reviews := &reviewLog{age: pastSecondAnswer}
		r := newRig(t, daily, reviews.option()).serve(wf)
		oldest := r.start(3).GetRunID()
		stream := r.everyStream(1, 3)[0]
		runs, err := r.store.Runs(r.ctx, stream.ID, "", 2)
		require.NoError(t, err)
		middle := runs[0].ID
		if middle == oldest {
			middle = runs[1].ID
		}
		r.deleteRun(oldest)
		reviews.await(r, stream.ID)
		require.Empty(t, r.outcomeOf(stream.ID), "only an old run is gone")

		r.deleteRun(stream.Run)
		reviews.await(r, stream.ID)
		require.Equal(t, streambed.Ended, r.outcomeOf(stream.ID), "the current run is gone")
		reviews.await(r, stream.ID)
		require.NoError(t, r.replay(middle, wf))

		r.deleteRun(middle)
		r.makeDue(stream.ID)
		r.everyStream(0, 0)
	})

	t.Run("goes alone when its workflow id is used again", func(t *testing.T) {
		t.Parallel()
		r, old := deleted(t, daily)
		r = r.restart(daily, (&reviewLog{age: pastSecondAnswer}).option()).serve(publishesAndIdles)
		r.makeDue(old.ID)
		run := r.start()
		r.eventually(func() bool { return !r.exists(old.ID) }, "the old stream is deleted")
		left := r.everyStream(1, 1)[0]
		require.Equal(t, []any{run.GetRunID(), streambed.Outcome("")}, []any{left.Name.Run, left.Closed})
	})

	t.Run("stays open at a standby, and for the retention at the active cluster", func(t *testing.T) {
		t.Parallel()
		r, stream := deleted(t, daily)
		reviews, standby := &reviewLog{age: pastSecondAnswer}, new(atomic.Bool)
		standby.Store(true)
		r = r.restart(daily, reviews.option(), replicated(standby))
		staysOpen(r, reviews, stream)

		standby.Store(false)
		_, err := r.lastError(stream.Name)
		require.ErrorContains(t, err, "it was deleted")
		reviews.await(r, stream.ID)
		require.Equal(t, streambed.Ended, r.outcomeOf(stream.ID))
	})

	t.Run("stays open at another cluster, or in a namespace that was made again", func(t *testing.T) {
		t.Parallel()
		other, err := devserver.Start(t.Context(), os.Stderr, serverSettings...)
		require.NoError(t, err)
		t.Cleanup(func() { _ = other.Stop() })
		name := rand.Text()
		r := newRig(t, inNamespace(t, other, name, time.Second)).serve(publishesAndIdles)
		r.start()
		stream := r.everyStream(1, 1)[0]
		r.unwatched()
		reviews := &reviewLog{age: 48 * time.Hour}
		r = r.restart(inNamespace(t, temporalServer, name, time.Second), reviews.option())
		staysOpen(r, reviews, stream)

		_, err = dial(t, other.ClientOptions()).OperatorService().DeleteNamespace(r.ctx, &operatorservice.DeleteNamespaceRequest{Namespace: name})
		require.NoError(t, err)
		r = r.restart(inNamespace(t, other, name, time.Second), reviews.option())
		r.awaitHistoryGone("")
		staysOpen(r, reviews, stream)
	})

	t.Run("stays open if no cluster was ever known for it", func(t *testing.T) {
		t.Parallel()
		reviews := &reviewLog{age: 48 * time.Hour}
		r := newRig(t, daily, reviews.option())
		name := streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: r.namespace(), ID: r.queue, Run: "5f0c3b7e-4a54-4c1e-9d57-0a6f1f1d2c3b"}
		stream, err := r.store.Create(r.ctx, name, streambed.CreateOptions{})
		require.NoError(t, err)
		staysOpen(r, reviews, stream)
	})
}

func TestOtherNamespacesLeaveReviewsAlone(t *testing.T) {
	t.Parallel()
	brief := inNamespace(t, temporalServer, rand.Text(), time.Second)
	r := newRig(t, brief).serve(publishesAndIdles)
	r.ctx = t.Context() // It waits for several reviews, each with its own patience.
	ids := r.startMany(40)
	streams := r.everyStream(40, 40)
	r.unwatched()
	for i, id := range ids {
		require.NoError(t, r.client.TerminateWorkflow(r.ctx, id, "", "test"))
		// Half were seen to close.
		if i%2 == 0 {
			require.NoError(t, r.store.CloseStream(r.ctx, streams[i].ID, streambed.Completed))
		}
	}
	r.makeDue(idsOf(streams)...)

	// The other namespace's workers have the store to themselves, and have work of their own behind these.
	reviews, elsewhere := new(reviewLog), inNamespace(t, temporalServer, rand.Text(), time.Second)
	for range 2 {
		other := newRig(t, elsewhere, onStore(reviews.on(r.store))).serve(careless)
		require.NoError(t, other.start().Get(other.ctx, nil))
	}
	r.everyStream(40, 40) // Theirs have come and gone.
	reviews.awaitPass(r)
	reviews.until(r, "they have reviewed none of the 40", func() bool {
		return !slices.ContainsFunc(streams, func(s streambed.Info) bool { return !reviews.reviewed[s.ID].IsZero() })
	})

	newRig(t, brief, onStore(r.store))
	r.everyStream(0, 0)
}

// The first release had one list of reviews for all namespaces.
func TestOtherNamespacesLeaveTheFirstReleasesReviewsDue(t *testing.T) {
	t.Parallel()
	dir, reviews := t.TempDir(), new(reviewLog)
	require.NoError(t, os.CopyFS(dir, os.DirFS("../engine/testdata/format1")))
	r := newRig(t, inDir(dir), inNamespace(t, temporalServer, rand.Text(), time.Hour), reviews.option())
	due := func(namespace string) []streambed.StreamID {
		ids, err := r.store.DueForReview(r.ctx, protocol.DueRequest{Now: time.Now(), Namespace: namespace, Cluster: "cluster"})
		require.NoError(t, err)
		return slices.DeleteFunc(ids, func(id streambed.StreamID) bool {
			info, err := r.store.Describe(r.ctx, id)
			return err == nil && info.Name.Owner == streambed.OwnerNone
		})
	}
	before := due("default")
	require.NotEmpty(t, before)
	reviews.awaitPass(r)
	require.ElementsMatch(t, before, due("default"))
	require.Empty(t, due("another"))
}
