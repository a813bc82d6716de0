package provider_test

import (
	"os"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/erasetest"
	"github.com/streambed/streambed/provider"
)

func (r *rig) erase() {
	r.t.Helper()
	result, err := r.store.Erase(r.ctx, streambed.EraseRequest{Owner: streambed.OwnerWorkflow, Namespace: clientOptions().Namespace, ID: r.queue})
	require.NoError(r.t, err)
	require.NotZero(r.t, result.Streams)
}

// hasPending reports whether the store lists any unfinished work.
func (r *rig) hasPending() bool {
	pending, err := r.store.Pending(r.ctx, streambed.StreamID{})
	require.NoError(r.t, err)
	return len(pending) > 0
}

// requireErased checks that nobody has brought the workflow's id or records back.
func (r *rig) requireErased(secrets erasetest.Secrets) {
	r.t.Helper()
	_, err := first(tokens.Subscribe(r.ctx, r.stream()))
	require.ErrorIs(r.t, err, streambed.ErrErased)
	_, err = tokens.ProducerOn(r.ctx, r.stream(), streambed.ProducerOptions{})
	require.ErrorIs(r.t, err, streambed.ErrErased)
	require.Empty(r.t, secrets.In(r.t, vfs.Default, r.dir))
}

func TestAWorkflowThatWaitsOnAnErasedStreamFailsByName(t *testing.T) {
	t.Parallel()
	reads := func(ctx workflow.Context) error {
		for _, err := range tokens.Reader(ctx).Records(ctx) {
			must(err)
		}
		return nil
	}
	listens := func(ctx workflow.Context) error {
		c, err := provider.LinkedChannel(ctx, "news")
		must(err)
		_, err = c.Receive(ctx)
		return err
	}
	for name, c := range map[string]struct {
		wf func(workflow.Context) error
		// down says that no process of the worker's is up during the erasure.
		down bool
	}{"a reader": {reads, false}, "a reader with no worker": {reads, true}, "a listener": {listens, false}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			secrets := erasetest.New()
			r := newRig(t, onQueue(secrets.Text)).serve(c.wf)
			r.start()
			r.eventually(func() bool { return r.hasPending() && r.describe().Run != "" }, "the run waits")
			if c.down {
				r.stopWorkers()
				require.NoError(t, r.streams.Close())
			}
			if os.Getenv(storeVar) != "postgres" {
				require.NotEmpty(t, secrets.In(t, vfs.Default, r.dir))
			}
			r.erase()
			if c.down {
				r.close()
				r = newRig(t, onQueue(r.queue), inDir(r.dir)).serve(c.wf)
			}
			r.awaitFailedTask("ErrErased")
			r.eventually(func() bool { return !r.hasPending() }, "the store knows that the run was told")
			r.requireErased(secrets)
		})
	}
}

func TestAWorkflowCannotPublishToAnErasedStreamAndItsIDCanStartAgain(t *testing.T) {
	t.Parallel()
	secrets := erasetest.New()
	r := newRig(t, onQueue(secrets.Text)).serve(func(ctx workflow.Context, value string) error {
		must(tokens.Publish(ctx, value))
		awaitSignal(ctx, "go")
		return tokens.Publish(ctx, value)
	})
	r.start(secrets.Text)
	r.eventually(func() bool { return r.describe().End == 1 }, "the first publish")
	r.erase()
	r.signal("go")
	r.awaitFailedTask("(ErrErased); this workflow cannot go on without its stream")
	r.requireErased(secrets)

	require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "erased"))
	run := r.start("new")
	r.signal("go")
	require.NoError(t, run.Get(r.ctx, nil))
	require.EqualValues(t, 2, r.describe().End)
}

func TestAWorkflowThatIsDoneWithItsErasedStreamCompletes(t *testing.T) {
	t.Parallel()
	secrets := erasetest.New()
	r := newRig(t, onQueue(secrets.Text)).serve(func(ctx workflow.Context) error {
		must(tokens.Publish(ctx, secrets.Text))
		return idle(ctx)
	})
	run := r.start()
	r.eventually(func() bool { return r.describe().End == 1 }, "the publish")
	r.erase()
	r.signal("stop")
	require.NoError(t, run.Get(r.ctx, nil))
	require.Zero(t, r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_FAILED))
	// Not an empty stream, which would pass for all that the workflow wrote.
	r.requireErased(secrets)
}
