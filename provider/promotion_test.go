package provider_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A lagging store promotes long after a run's next task has begun.
type lagging struct {
	protocol.Store
	began func()
}

func withLag(began func()) option {
	return withStore(func(store protocol.Store) protocol.Store { return lagging{store, began} })
}

func (s lagging) Promote(ctx context.Context, id streambed.StreamID, task streambed.Task) (protocol.Receipt, error) {
	s.began()
	time.Sleep(200 * time.Millisecond)
	return s.Store.Promote(ctx, id, task)
}

func TestWhatFollowsATaskWaitsForItsPromotion(t *testing.T) {
	t.Parallel()
	r := newRig(t, withLag(func() {})).serve(func(ctx workflow.Context, continued bool) error {
		if continued {
			must(act(ctx, []string{"of the next run's activity"}).Get(ctx, nil))
			return tokens.Publish(ctx, "last")
		}
		must(tokens.Publish(ctx, "first"))
		nextTask(ctx)
		local := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: patience})
		must(workflow.ExecuteLocalActivity(local, sendAll, []string{"of a local activity"}).Get(ctx, nil))
		must(tokens.Publish(ctx, "second"))
		nextTask(ctx)
		must(tokens.Publish(ctx, "third"))
		return workflow.NewContinueAsNewError(ctx, "wf", true)
	}, sendAll)
	require.NoError(t, r.start(false).Get(r.ctx, nil))
	require.Equal(t, []string{"first", "of a local activity", "second", "third", "of the next run's activity", "last"},
		showAll(t, r.stream().Snapshot(r.ctx, streambed.Beginning())))
}

func TestAQuerysCallerCanReadWhatItsAnswerImplies(t *testing.T) {
	t.Parallel()
	r := newRig(t, withLag(func() {})).serve(func(ctx workflow.Context) error {
		must(tokens.Publish(ctx, "a"))
		must(workflow.SetQueryHandler(ctx, "published", func() (bool, error) { return true, nil }))
		return idle(ctx)
	})
	r.start()
	_, err := r.client.QueryWorkflow(r.ctx, r.queue, "", "published")
	require.NoError(t, err)
	require.Equal(t, []string{"a"}, showAll(t, r.stream().Snapshot(r.ctx, streambed.Beginning())))
}

func TestCloseFinishesAPromotionUnderWay(t *testing.T) {
	t.Parallel()
	promoting := make(chan struct{})
	r := newRig(t, withLag(sync.OnceFunc(func() { close(promoting) }))).serve(func(ctx workflow.Context) error { return tokens.Publish(ctx, "a") })
	r.start()
	<-promoting
	r.stopWorkers()
	require.NoError(t, r.streams.Close())
	streams, err := r.store.List(r.ctx, streambed.ListRequest{})
	require.NoError(t, err)
	require.Len(t, streams, 1)
	require.Empty(t, streams[0].Stages)
	require.Equal(t, streambed.Completed, streams[0].Closed)
}
