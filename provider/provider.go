package provider

import (
	"context"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/engine"
)

// maxCachedRuns bounds the runs whose chain is remembered. A miss costs a call to Temporal.
const maxCachedRuns = 16 << 10

type (
	clientPlugin = client.PluginBase //nolint:unused // The SDK requires it, by an unexported method.
	workerPlugin = worker.PluginBase
)

// A Provider connects a store to Temporal. Put it in [client.Options.Plugins],
// or in [worker.WorkflowReplayerOptions.Plugins]. Providers share nothing.
type Provider struct {
	clientPlugin //nolint:unused // As above.
	workerPlugin

	store     streambed.Store
	ownsStore bool
	// source is what workflow code reads: the store, or an export.
	source  source
	options options

	// ctx ends at Close, with [streambed.ErrStoreClosed] as its cause.
	ctx        context.Context
	stop       context.CancelCauseFunc
	background sync.WaitGroup

	chains     *lru.Cache[string, chain]
	namespaces *lru.Cache[namespaceKey, namespaceInfo]
	commits    commits
	lookout    *lookout
	hub        *channel.Hub
	// owners holds, by task token, the running standalone activities that have opened their own stream.
	owners sync.Map
	// sweep asks the sweeper for a pass now.
	sweep        chan struct{}
	startSweeper sync.Once

	mu    sync.Mutex
	links []*link
	// unlinked is above 0 for a worker, by instance key, that has the plugin only from its own options.
	unlinked map[string]int
	settling map[streambed.StreamID]*job
	pumps    map[streambed.StreamID]*job
	tellers  map[streambed.StreamID]*job
	callers  map[streambed.StreamID]*job
	vigils   map[streambed.StreamID]*vigil
}

var (
	_ client.Plugin = (*Provider)(nil)
	_ worker.Plugin = (*Provider)(nil)
)

// Open returns a provider on the embedded store in dir, which it makes if need
// be. One process holds a directory at a time.
func Open(dir string, options ...Option) (*Provider, error) {
	store, err := engine.Open(dir, engine.Options{})
	if err != nil {
		return nil, err
	}
	p := New(store, options...)
	p.ownsStore = true
	return p, nil
}

// New returns a provider on a store, which the caller closes after the provider.
func New(store streambed.Store, options ...Option) *Provider {
	p := &Provider{
		store: store, source: store, sweep: make(chan struct{}, 1), unlinked: map[string]int{}, lookout: newLookout(),
		settling: map[streambed.StreamID]*job{}, pumps: map[streambed.StreamID]*job{}, vigils: map[streambed.StreamID]*vigil{},
		tellers: map[streambed.StreamID]*job{}, callers: map[streambed.StreamID]*job{},
	}
	p.hub = channel.NewHub(store, webProvider{p})
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	p.chains, _ = lru.New[string, chain](maxCachedRuns) // These fail only on a size below 1.
	p.namespaces, _ = lru.New[namespaceKey, namespaceInfo](maxCachedRuns)
	for _, option := range options {
		option(&p.options)
	}
	return p
}

// Store returns the provider's store.
func (p *Provider) Store() streambed.Store { return p.store }

// Close ends the provider's subscriptions and background work, and closes the
// store if [Open] opened it. Stop the workers first. Whatever is left unfinished
// is finished by the next provider on the store.
func (p *Provider) Close() error {
	p.mu.Lock()
	p.stop(streambed.ErrStoreClosed)
	p.mu.Unlock()
	p.background.Wait()
	if p.ownsStore {
		return p.store.Close()
	}
	return nil
}
