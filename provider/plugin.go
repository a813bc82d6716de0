package provider

import (
	"context"
	"fmt"
	"slices"

	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"google.golang.org/grpc"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// Name implements [client.Plugin].
func (p *Provider) Name() string { return "streambed" }

// ConfigureClient implements [client.Plugin].
func (p *Provider) ConfigureClient(_ context.Context, in client.PluginConfigureClientOptions) error {
	options := in.ClientOptions
	if p.invalid != nil {
		return p.invalid
	}
	if l, err := findLink(p, options.Interceptors); l != nil || err != nil {
		return err
	}
	l := p.newLink()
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
		existing := sdkhooks.LabelOf[link](in.FromExisting)
		if existing == nil || existing.p != p {
			return fmt.Errorf("%w: this client shares the connection of another; put the same provider in that client's Plugins", ErrNotOnClient)
		}
		l.client.Connected(existing.client.Connection())
	}
	l.client.Namespace, l.client.Logger, l.client.Handler = options.Namespace, options.Logger, options.MetricsHandler
	l.client.Converter = func() converter.DataConverter { return options.DataConverter }
	if err := next(ctx, in); err != nil {
		return err
	}
	if p.process.Clients.Add(l.client) {
		flow.Nudge(p.newClient)
	}
	p.start.Do(func() {
		p.reconciler.Start()
		p.process.Go(p.resumeLoop)
	})
	return nil
}

// ConfigureWorker implements [worker.Plugin].
func (p *Provider) ConfigureWorker(_ context.Context, in worker.PluginConfigureWorkerOptions) error {
	own := 0
	for _, plugin := range in.WorkerOptions.Plugins {
		if other, ok := plugin.(*Provider); ok && other == p {
			own++
		}
	}
	p.listings.Configured(in, own)
	in.WorkerOptions.Interceptors = withHooksLast(in.WorkerOptions.Interceptors)
	return nil
}

func withHooksLast(interceptors []interceptor.WorkerInterceptor) []interceptor.WorkerInterceptor {
	others := slices.DeleteFunc(slices.Clone(interceptors), func(i interceptor.WorkerInterceptor) bool {
		_, ours := i.(*runstate.HookInterceptor)
		return ours
	})
	return append(others, new(runstate.HookInterceptor))
}

// StartWorker implements [worker.Plugin].
func (p *Provider) StartWorker(ctx context.Context, in worker.PluginStartWorkerOptions, next func(context.Context, worker.PluginStartWorkerOptions) error) error {
	if !p.listings.OnClient(in) {
		return fmt.Errorf("%w: put the provider in client.Options.Plugins, not worker.Options.Plugins; the worker inherits it", ErrNotOnClient)
	}
	if err := context.Cause(p.process.Context); err != nil {
		return err
	}
	return next(ctx, in)
}

// ConfigureWorkflowReplayer implements [worker.Plugin].
func (p *Provider) ConfigureWorkflowReplayer(_ context.Context, in worker.PluginConfigureWorkflowReplayerOptions) error {
	if p.invalid != nil {
		return p.invalid
	}
	options := in.WorkflowReplayerOptions
	if l, err := findLink(p, options.Interceptors); l != nil || err != nil {
		return err
	}
	l := p.newLink()
	// Read late, since a plugin after this one may set the converter.
	l.client.Converter = func() converter.DataConverter { return options.DataConverter }
	options.Interceptors = withHooksLast(slices.Concat([]interceptor.WorkerInterceptor{l}, options.Interceptors))
	return nil
}

// ReplayWorkflow implements [worker.Plugin].
func (p *Provider) ReplayWorkflow(ctx context.Context, in worker.PluginReplayWorkflowOptions, next func(context.Context, worker.PluginReplayWorkflowOptions) error) error {
	return p.committer.Replay(in.History, func(marked *historypb.History) error {
		in.History = marked
		return next(ctx, in)
	})
}
