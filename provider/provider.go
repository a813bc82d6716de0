package provider

import (
	"cmp"
	"fmt"
	"io"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/commit"
	"github.com/streambed/streambed/provider/internal/delivery"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
	"github.com/streambed/streambed/provider/internal/temporal"
	"github.com/streambed/streambed/provider/internal/tracing"
)

type (
	clientPlugin = client.PluginBase //nolint:unused // The SDK requires it, by an unexported method.
	workerPlugin = worker.PluginBase
)

// A Provider connects a store to Temporal. Put it in [client.Options.Plugins],
// or in [worker.WorkflowReplayerOptions.Plugins]. Providers share nothing.
type Provider struct {
	clientPlugin //nolint:unused // As above.
	workerPlugin

	options options
	// invalid is why the provider cannot work, which every use reports.
	invalid error
	// ownStore is the store that [Open] opened, if any.
	ownStore io.Closer
	// source is what workflow code reads: the store, or an export.
	source runstate.Source

	process    *process.Process
	hub        *channel.Hub
	reconciler *lifecycle.Reconciler
	committer  *commit.Committer
	callbacks  *delivery.Callbacks
	// owners and newHost are the reconciler's and the committer's, unless the store is an orchestrator.
	owners  lifecycle.Owners
	newHost func(workflow.Context, *runstate.Run) runstate.Host

	// localWriters has, by producer id, the streams that each recent local activity has written to.
	localWriters *lru.Cache[string, []streambed.StreamID]

	subscribers subscriberGroups
	gauges      subscriberGauges
	// tracer is nil without [WithTracer].
	tracer *tracing.Tracer

	listings sdkhooks.Listings
	start    sync.Once
	// newClient has the work that others have left looked for again.
	newClient chan struct{}
}

// An orchestrator is a store that also says what becomes of owners and when tasks commit, in place of a Temporal server.
type orchestrator interface {
	Orchestrate(*process.Process, *channel.Hub) lifecycle.Owners
	NewHost(workflow.Context, *runstate.Run) runstate.Host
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
	p.ownStore = store
	return p, nil
}

// New returns a provider on a store, which the caller closes after the provider.
func New(store streambed.Store, options ...Option) *Provider {
	p := &Provider{newClient: make(chan struct{}, 1)}
	p.options.callsPerSecond = temporal.DefaultCallsPerSecond
	for _, option := range options {
		option(&p.options)
	}
	p.localWriters, _ = lru.New[string, []streambed.StreamID](maxLocalWriters) // It fails only on a size below 1.
	whole, err := wholeStore(store)
	p.source, p.invalid = whole, cmp.Or(err, p.options.validate())
	if p.options.tracer != nil && p.invalid == nil {
		p.tracer = tracing.New(p.options.tracer)
		whole = p.tracer.Store(whole)
	}

	p.process = process.New(whole, temporal.NewBudget(p.options.callsPerSecond))
	p.hub = channel.NewHub(whole, webProvider{p})
	p.committer = commit.New(p.process, p.options.readable)
	p.reconciler = lifecycle.New(p.process, lifecycle.Options{
		Settle: p.committer.Settle, Audit: p.hub.Audit, KeepStreams: p.options.keep, ArchiveRetention: p.options.archiveRetention,
	})
	p.committer.Owners, p.committer.Delivery = p.reconciler, delivery.New(p.process, p.hub, p.reconciler)
	p.callbacks = delivery.NewCallbacks(p.process, p.hub, p.options.allowed)

	p.owners, p.newHost = p.reconciler, p.committer.NewHost
	if o, ok := store.(orchestrator); ok {
		p.owners, p.newHost = o.Orchestrate(p.process, p.hub), o.NewHost
	}
	if p.tracer != nil {
		p.newHost = p.tracer.Hosts(p.newHost)
	}
	return p
}

func wholeStore(store streambed.Store) (protocol.Store, error) {
	if store == nil {
		return nil, fmt.Errorf("%w: provider.New was given no store", streambed.ErrInvalid)
	}
	return protocol.Of(store)
}

// Store returns the provider's store.
func (p *Provider) Store() streambed.Store { return p.process.Store }

// Close ends the provider's subscriptions and background work, and closes the
// store if [Open] opened it. Stop the workers first. Whatever is left unfinished
// is finished by the next provider on the store.
func (p *Provider) Close() error {
	p.reconciler.Drain()
	p.process.Close()
	if p.ownStore != nil {
		return p.ownStore.Close()
	}
	return nil
}
