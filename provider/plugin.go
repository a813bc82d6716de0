package provider

import (
	"context"
	"fmt"
	"slices"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"google.golang.org/grpc"

	"github.com/streambed/streambed"
)

// Name implements [client.Plugin].
func (p *Provider) Name() string { return "streambed" }

// ConfigureClient implements [client.Plugin].
func (p *Provider) ConfigureClient(_ context.Context, in client.PluginConfigureClientOptions) error {
	options := in.ClientOptions
	if p.source == nil {
		return fmt.Errorf("%w: provider.New was given no store", streambed.ErrInvalid)
	}
	if err := p.options.allowed.Validate(); err != nil {
		return err
	}
	if l, err := findLink(p, options.Interceptors); l != nil || err != nil {
		return err
	}
	l := &link{p: p}
	l.dialOption = grpc.WithChainUnaryInterceptor(l.interceptRPC)
	// First in both lists, so that users' interceptors never see what is private to the provider.
	options.Interceptors = slices.Concat([]interceptor.ClientInterceptor{l}, options.Interceptors)
	options.ConnectionOptions.DialOptions = slices.Concat([]grpc.DialOption{l.dialOption}, options.ConnectionOptions.DialOptions)
	return nil
}

// findLink returns p's link among interceptors, if it has one.
func findLink[I any](p *Provider, interceptors []I) (*link, error) {
	for _, i := range interceptors {
		if l, ok := any(i).(*link); ok && l.p == p {
			return l, nil
		} else if ok {
			return nil, fmt.Errorf("%w: a client or replayer takes one streambed provider, not two", streambed.ErrInvalid)
		}
	}
	return nil, nil
}

// NewClient implements [client.Plugin].
func (p *Provider) NewClient(ctx context.Context, in client.PluginNewClientOptions, next func(context.Context, client.PluginNewClientOptions) error) error {
	options := in.ClientOptions
	l, err := findLink(p, options.Interceptors)
	if err != nil {
		return err
	}
	if l == nil || !slices.Contains(options.ConnectionOptions.DialOptions, l.dialOption) {
		return fmt.Errorf("%w: another plugin replaced the client's interceptors or dial options; list streambed after it", ErrNotOnClient)
	}
	if in.FromExisting != nil {
		// Dial options do nothing here, so the connection must have come with them.
		existing := linkOf(in.FromExisting)
		if existing == nil || existing.p != p {
			return fmt.Errorf("%w: this client shares the connection of another; put the same provider in that client's Plugins", ErrNotOnClient)
		}
		l.conn.Store(existing.connection())
	}
	l.namespace, l.logger, l.handler = options.Namespace, options.Logger, options.MetricsHandler
	l.converter = func() converter.DataConverter { return options.DataConverter }
	if err := next(ctx, in); err != nil {
		return err
	}
	p.addLink(l)
	return nil
}

// ConfigureWorker implements [worker.Plugin]. The SDK calls it for the client's
// plugins and then for the worker's own, so the count tells where this one is listed.
func (p *Provider) ConfigureWorker(_ context.Context, in worker.PluginConfigureWorkerOptions) error {
	own := 0
	for _, plugin := range in.WorkerOptions.Plugins {
		if other, ok := plugin.(*Provider); ok && other == p {
			own++
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if own > 0 {
		if _, seen := p.unlinked[in.WorkerInstanceKey]; !seen {
			p.unlinked[in.WorkerInstanceKey] = own + 1
		}
		p.unlinked[in.WorkerInstanceKey]--
	}
	return nil
}

// StartWorker implements [worker.Plugin].
func (p *Provider) StartWorker(ctx context.Context, in worker.PluginStartWorkerOptions, next func(context.Context, worker.PluginStartWorkerOptions) error) error {
	p.mu.Lock()
	unlinked := p.unlinked[in.WorkerInstanceKey] > 0
	delete(p.unlinked, in.WorkerInstanceKey)
	p.mu.Unlock()
	if unlinked {
		return fmt.Errorf("%w: put the provider in client.Options.Plugins, not worker.Options.Plugins; the worker inherits it", ErrNotOnClient)
	}
	if err := context.Cause(p.ctx); err != nil {
		return err
	}
	return next(ctx, in)
}

// ConfigureWorkflowReplayer implements [worker.Plugin].
func (p *Provider) ConfigureWorkflowReplayer(_ context.Context, in worker.PluginConfigureWorkflowReplayerOptions) error {
	options := in.WorkflowReplayerOptions
	if l, err := findLink(p, options.Interceptors); l != nil || err != nil {
		return err
	}
	// Read late, since a plugin after this one may set the converter.
	l := &link{p: p, converter: func() converter.DataConverter { return options.DataConverter }}
	options.Interceptors = slices.Concat([]interceptor.WorkerInterceptor{l}, options.Interceptors)
	return nil
}
