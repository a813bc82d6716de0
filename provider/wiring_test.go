package provider_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/provider"
)

// careless ignores what Publish returns, as most workflows will.
func careless(ctx workflow.Context) error {
	_ = tokens.Publish(ctx, "kept")
	return nil
}

func TestNoProviderLosesNothing(t *testing.T) {
	t.Parallel()
	for _, derived := range []bool{false, true} {
		r := newRig(t)
		bare := dial(t, clientOptions())
		if derived {
			var err error
			bare, err = client.NewClientFromExisting(r.client, clientOptions())
			require.NoError(t, err)
		}
		w := serve(t, bare, r.queue, worker.Options{WorkflowPanicPolicy: worker.FailWorkflow}, func(ctx workflow.Context) error {
			nextTask(ctx)
			return careless(ctx)
		})
		r.startWith(client.StartWorkflowOptions{WorkflowTaskTimeout: 3 * time.Second})
		r.awaitFailedTask("ErrNoProvider")
		w.Stop()
		r.serve(func(ctx workflow.Context) error {
			nextTask(ctx)
			return careless(ctx)
		})
		require.Equal(t, []string{"kept"}, r.all(streambed.Beginning()))
	}
}

func TestPluginInTheWrongPlace(t *testing.T) {
	t.Parallel()
	r, other := newRig(t), newRig(t)
	bare := dial(t, clientOptions())
	start := func(c client.Client, plugins ...worker.Plugin) error {
		w := worker.New(c, r.queue, worker.Options{Plugins: plugins})
		defer w.Stop()
		return w.Start()
	}
	require.ErrorIs(t, start(bare, r.streams), provider.ErrNotOnClient, "on the worker only")
	require.ErrorIs(t, start(bare, r.streams, r.streams), provider.ErrNotOnClient, "on the worker only, twice")
	require.ErrorIs(t, start(other.client, r.streams), provider.ErrNotOnClient, "another on the client")

	_, err := client.NewClientFromExisting(bare, clientOptions(r.streams))
	require.ErrorIs(t, err, provider.ErrNotOnClient, "on a derived client only")
	_, err = client.NewClientFromExisting(other.client, clientOptions(r.streams))
	require.ErrorIs(t, err, provider.ErrNotOnClient, "on a client derived from another provider's")
	_, err = client.Dial(clientOptions(r.streams, other.streams))
	require.ErrorContains(t, err, "one streambed provider")

	clobber, err := temporal.NewSimplePlugin(temporal.SimplePluginOptions{Name: "clobber", ConfigureClient: func(_ context.Context, in client.PluginConfigureClientOptions) error {
		in.ClientOptions.ConnectionOptions.DialOptions = nil
		return nil
	}})
	require.NoError(t, err)
	_, err = client.Dial(clientOptions(r.streams, clobber))
	require.ErrorIs(t, err, provider.ErrNotOnClient)

	_, err = provider.New(r.store).Workflow("w").Latest(r.ctx)
	require.ErrorIs(t, err, provider.ErrNotOnClient, "on no client")
	_, err = r.stream().Via(bare).Latest(r.ctx)
	require.ErrorIs(t, err, provider.ErrNotOnClient)
}

func TestWiringsThatWork(t *testing.T) {
	t.Parallel()
	for name, wire := range map[string]func(*testing.T, *provider.Provider) (client.Client, []worker.Plugin){
		"on client and worker": func(t *testing.T, p *provider.Provider) (client.Client, []worker.Plugin) {
			return dial(t, clientOptions(p)), []worker.Plugin{p}
		},
		"listed twice": func(t *testing.T, p *provider.Provider) (client.Client, []worker.Plugin) {
			return dial(t, clientOptions(p, p)), nil
		},
		"lazy": func(t *testing.T, p *provider.Provider) (client.Client, []worker.Plugin) {
			c, err := client.NewLazyClient(clientOptions(p))
			require.NoError(t, err)
			t.Cleanup(c.Close)
			return c, nil
		},
		"derived": func(t *testing.T, p *provider.Provider) (client.Client, []worker.Plugin) {
			c, err := client.NewClientFromExisting(dial(t, clientOptions(p)), clientOptions(p))
			require.NoError(t, err)
			t.Cleanup(c.Close)
			return c, nil
		},
		"after a closed client": func(t *testing.T, p *provider.Provider) (client.Client, []worker.Plugin) {
			dial(t, clientOptions(p)).Close()
			return dial(t, clientOptions(p)), nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			p, err := provider.Open(t.TempDir())
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, p.Close()) })
			r.streams = p
			r.client, r.options.Plugins = wire(t, p)
			r.append("first use")
			r.serve(careless).start()
			require.Equal(t, []string{"first use", "kept"}, r.all(streambed.Beginning()))
		})
	}
}

func TestClientsInTwoNamespaces(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	options := clientOptions(r.streams)
	options.Namespace = "elsewhere"
	dial(t, options)
	require.NoError(t, r.serve(careless).start().Get(r.ctx, nil))
	_, err := r.stream().Latest(r.ctx)
	require.ErrorContains(t, err, "Stream.Via")
	require.Equal(t, []string{"kept"}, shown(collect(t, tokens.Subscribe(r.ctx, r.stream().Via(r.client)))))
}

func TestNoStoreFailsTheDial(t *testing.T) {
	t.Parallel()
	_, err := client.Dial(clientOptions(provider.New(nil)))
	require.ErrorContains(t, err, "given no store")
}

func TestDirectoryAlreadyOpen(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	_, err := provider.Open(r.dir)
	require.ErrorIs(t, err, engine.ErrLocked)
	require.ErrorContains(t, err, r.dir)
	r.serve(careless).start()
	require.Equal(t, []string{"kept"}, r.all(streambed.Beginning()))
}

func TestTwoStoresOnOneQueue(t *testing.T) {
	t.Parallel()
	// In each, the chain has begun on the home store before the other worker is the only one left.
	for name, wf := range map[string]func(workflow.Context, bool) error{
		"later task": func(ctx workflow.Context, _ bool) error {
			awaitSignal(ctx, "go")
			return careless(ctx)
		},
		"later run": func(ctx workflow.Context, continued bool) error {
			if continued {
				return careless(ctx)
			}
			awaitSignal(ctx, "go")
			return workflow.NewContinueAsNewError(ctx, "wf", true)
		},
		"reader": func(ctx workflow.Context, _ bool) error {
			awaitSignal(ctx, "go")
			tokens.Reader(ctx)
			nextTask(ctx)
			return careless(ctx)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			home := newRig(t).serve(wf)
			home.start(false)
			home.awaitEvent(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, "")
			home.stopWorkers()

			other := newRig(t, onQueue(home.queue)).serve(wf)
			home.signal("go")
			if name == "later run" {
				home.eventually(func() bool { return home.count(enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED) == 0 }, "the next run")
			}
			home.awaitFailedTask("ErrWrongStore")
			home.serve(wf)
			require.Equal(t, []string{"kept"}, home.all(streambed.Beginning()))
			other.requireEmpty()
		})
	}
}

func (r *rig) requireEmpty() {
	r.t.Helper()
	infos, err := r.store.List(r.ctx, streambed.ListRequest{})
	require.NoError(r.t, err)
	require.Empty(r.t, infos)
}

func TestActivityOnAnotherStore(t *testing.T) {
	t.Parallel()
	home := newRig(t).serve(func(ctx workflow.Context) error { return act(ctx, []string{"kept"}).Get(ctx, nil) })
	refusals := make(chan error, 1000)
	other := newRig(t, onQueue(home.queue)).serve(nil, func(ctx context.Context, values []string) error {
		err := sendAll(ctx, values)
		refusals <- err
		return err
	})
	home.start()
	require.ErrorIs(t, <-refusals, provider.ErrWrongStore)
	home.serve(nil, sendAll)
	require.Equal(t, []string{"kept"}, home.all(streambed.Beginning()))
	other.requireEmpty()
}

func TestEarlyReaderOnAnotherStore(t *testing.T) {
	t.Parallel()
	home := newRig(t)
	other := newLiveRig(t, onQueue(home.queue))
	wait := other.subscribe(other.stream(), streambed.Beginning())
	home.serve(idle).start()
	_, err := wait()
	require.ErrorIs(t, err, provider.ErrWrongStore)
}

func TestWorkflowThatNeverStreamsRunsAnywhere(t *testing.T) {
	t.Parallel()
	home := newRig(t).serve(idle)
	run := home.start()
	home.awaitEvent(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, "")
	home.stopWorkers()
	other := newRig(t, onQueue(home.queue)).serve(idle)
	home.signal("stop")
	require.NoError(t, run.Get(home.ctx, nil))
	home.requireEmpty()
	other.requireEmpty()
}

// strict refuses anything without its header, the provider's private query included.
type strict struct{ workflow.ContextPropagator }

func (strict) Inject(_ context.Context, w workflow.HeaderWriter) error {
	w.Set("strict", nil)
	return nil
}

func (strict) ExtractToWorkflow(ctx workflow.Context, r workflow.HeaderReader) (workflow.Context, error) {
	if _, ok := r.Get("strict"); !ok {
		return ctx, errors.New("no strict header")
	}
	return ctx, nil
}

func TestUndrainedPublishFailsTheTask(t *testing.T) {
	t.Parallel()
	r := newRig(t, withClient(func(o *client.Options) { o.ContextPropagators = []workflow.ContextPropagator{strict{}} })).serve(careless)
	r.start()
	r.awaitFailedTask("ErrNotDrained")
	r.awaitFailedTask("no strict header")
	require.Zero(t, r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED))

	r = newRig(t, withClient(func(o *client.Options) { o.ContextPropagators = []workflow.ContextPropagator{strict{}} }))
	r.serve(func(workflow.Context) error { return nil })
	require.NoError(t, r.start().Get(r.ctx, nil), "a workflow that uses no stream has nothing to collect")
}
