package provider_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// A replay checks a look's digest against the record before it, so the hold must keep that record.
func TestATruncationDuringATaskKeepsWhatItsLookVouchesFor(t *testing.T) {
	r := newRig(t)
	looked, reclaimed := make(chan struct{}), make(chan struct{})
	wf := func(ctx workflow.Context) ([]string, error) {
		reader := tokens.Reader(ctx, streambed.Beginning())
		got := []string{next(ctx, reader)}
		reader.Close()
		awaitSignal(ctx, "go")
		local := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: patience})
		workflow.ExecuteLocalActivity(local, func(context.Context) error {
			close(looked)
			<-reclaimed
			return nil
		})
		return append(got, next(ctx, tokens.Reader(ctx, streambed.End()))), nil
	}
	r.appendApart("first")
	run := r.serve(wf).start()
	r.awaitEvent(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, "")
	r.eventually(func() bool { return r.describe().Watcher == "" }, "the reader closes")
	r.appendApart("gone", "gone")
	r.signal("go")
	<-looked
	r.appendApart("later")
	require.NoError(t, r.stream().Truncate(r.ctx, 3))
	t.Log(r.onDisk(r.describe().ID))
	close(reclaimed)
	require.Equal(t, []string{"first", "later"}, result[[]string](r, run))
	require.NoError(t, r.replay("", wf))
}

func TestAHoldEndsWithItsRun(t *testing.T) {
	r := newRig(t)
	r.appendApart("secret", "secret", "kept")
	r.serve(func(ctx workflow.Context) error {
		must(failure(provider.Watch(ctx)))
		panic("a bug")
	}).start()
	r.awaitFailedTask("a bug")
	require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test"))
	r.stopWorkers()
	r.eventually(func() bool { return r.describe().Closed != "" }, "the stream closes")
	require.NoError(t, r.store.Truncate(r.ctx, r.describe().ID, 2))
	require.Equal(t, []int64{2}, r.onDisk(r.describe().ID))
}
