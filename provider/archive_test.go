package provider_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	namespacepb "go.temporal.io/api/namespace/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// archiving puts a rig's client in a new namespace that archives its Histories to files.
func archiving(t *testing.T, retention time.Duration) option {
	return inNamespace(t, temporalServer, rand.Text(), retention, func(req *workflowservice.RegisterNamespaceRequest) {
		req.HistoryArchivalState, req.HistoryArchivalUri = enumspb.ARCHIVAL_STATE_ENABLED, "file://"+t.TempDir()
	})
}

func readsOne(ctx workflow.Context) error {
	take(ctx, tokens.Reader(ctx), 1)
	return nil
}

func TestArchivedHistories(t *testing.T) {
	t.Parallel()

	t.Run("keep the stream that they read, for as long as the archive keeps them", func(t *testing.T) {
		t.Parallel()
		namespace, reviews := archiving(t, time.Second), new(reviewLog)
		r := newRig(t, namespace, reviews.option()).serve(readsOne)
		r.append("read")
		run := r.start()
		require.NoError(t, run.Get(r.ctx, nil))
		read := r.describe()
		publisher := newRig(t, namespace, onStore(reviews.on(r.store))).serve(careless)
		published := publisher.start()
		require.NoError(t, published.Get(r.ctx, nil))
		r.awaitHistoryGone(run.GetRunID())
		require.Equal(t, read.ID, r.everyStream(1, 1)[0].ID, "the one that no History read is deleted")
		reviews.await(r, read.ID)
		require.NoError(t, r.replay(run.GetRunID(), readsOne))
		require.NoError(t, publisher.replay(published.GetRunID(), careless), "it needs no stream")
		publisher.unwatched()

		_, err := r.client.WorkflowService().UpdateNamespace(r.ctx, &workflowservice.UpdateNamespaceRequest{
			Namespace: r.namespace(), Config: &namespacepb.NamespaceConfig{HistoryArchivalState: enumspb.ARCHIVAL_STATE_DISABLED},
		})
		require.NoError(t, err)
		r = r.restart(namespace, reviews.option(), withProvider(provider.WithArchiveRetention(time.Hour)))
		reviews.await(r, read.ID)
		require.NoError(t, r.replay(run.GetRunID(), readsOne), "the archive has it though archival is now off")

		r = r.restart(namespace, withProvider(provider.WithArchiveRetention(time.Second)))
		r.makeDue(read.ID)
		r.everyStream(0, 0)
	})

	t.Run("keep what they read through truncation, while their chain goes on", func(t *testing.T) {
		t.Parallel()
		wf := func(ctx workflow.Context, continued bool) error {
			if continued {
				return idle(ctx)
			}
			must(readsOne(ctx))
			return workflow.NewContinueAsNewError(ctx, "wf", true)
		}
		reviews := new(reviewLog)
		r := newRig(t, archiving(t, time.Second), reviews.option()).serve(wf)
		r.appendApart("read")
		first := r.start(false).GetRunID()
		r.awaitHistoryGone(first)
		r.appendApart("later")
		id := r.describe().ID
		require.NoError(t, r.stream().Truncate(r.ctx, 2))
		reviews.await(r, id)
		require.Equal(t, []int64{0}, r.onDisk(id))
		require.NoError(t, r.replay(first, wf))
	})

	t.Run("do not include that of a workflow that was deleted", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, archiving(t, 24*time.Hour), (&reviewLog{age: pastSecondAnswer}).option())
		r.serve(func(ctx workflow.Context) error {
			must(readsOne(ctx))
			return publishesAndIdles(ctx)
		}).append("read")
		run := r.start()
		stream := r.everyStream(1, 2)[0]
		r.deleteRun(run.GetRunID())
		r.makeDue(stream.ID)
		r.everyStream(0, 0)
	})
}

func TestANegativeArchiveRetentionIsRefused(t *testing.T) {
	t.Parallel()
	store := openEmbedded(t, t.TempDir())
	defer func() { require.NoError(t, store.Close()) }()
	streams := provider.New(store, provider.WithArchiveRetention(-time.Hour))
	defer func() { require.NoError(t, streams.Close()) }()
	_, err := streams.Standalone("s").Describe(t.Context())
	require.ErrorIs(t, err, streambed.ErrInvalid)
}
