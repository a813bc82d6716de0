package sdkhooks_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

type (
	clientPluginBase = client.PluginBase
	workerPluginBase = worker.PluginBase
)

// A listedPlugin notes, as each worker starts, whether its client has it.
type listedPlugin struct {
	clientPluginBase
	workerPluginBase
	listings sdkhooks.Listings
	onClient []bool
}

func (*listedPlugin) Name() string { return "listed" }

func (p *listedPlugin) ConfigureWorker(_ context.Context, in worker.PluginConfigureWorkerOptions) error {
	p.listings.Configured(in, len(in.WorkerOptions.Plugins))
	return nil
}

func (p *listedPlugin) StartWorker(ctx context.Context, in worker.PluginStartWorkerOptions, next func(context.Context, worker.PluginStartWorkerOptions) error) error {
	p.onClient = append(p.onClient, p.listings.OnClient(in))
	return next(ctx, in)
}

func TestListingsTellWhetherTheClientHasThePlugin(t *testing.T) {
	t.Parallel()
	plugin := new(listedPlugin)
	with, err := client.Dial(server.ClientOptions(plugin))
	require.NoError(t, err)
	defer with.Close()
	without := dial(t, server)

	cases := []struct {
		client client.Client
		own    int
	}{{with, 0}, {without, 1}, {with, 1}, {without, 2}, {with, 2}}
	// All are made before any starts, so only their keys tell them apart.
	var workers []worker.Worker
	for i, c := range cases {
		workers = append(workers, worker.New(c.client, fmt.Sprint(t.Name(), i), worker.Options{Plugins: slices.Repeat([]worker.Plugin{plugin}, c.own)}))
	}
	for i, c := range cases {
		plugin.onClient = nil
		require.NoError(t, workers[i].Start())
		workers[i].Stop()
		// The provider refuses to start at the first answer that is false.
		require.NotEmpty(t, plugin.onClient)
		require.Equal(t, c.client == with, !slices.Contains(plugin.onClient, false), "case %d", i)
	}
}
