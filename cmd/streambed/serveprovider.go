package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/spf13/pflag"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

// reachTimeout bounds the first question to Temporal, whose answer is only logged.
const reachTimeout = 10 * time.Second

// providerFlags are the settings of the provider that serve runs under --temporal.
type providerFlags struct {
	on             bool
	temporal       temporalFlags
	codec          remoteCodec
	applyRetention bool
	// namespaces each get a client. Once the flags are complete, the first is that of requests which name none.
	namespaces []string
	// options are what those clients share.
	options client.Options
}

func (f *providerFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.on, "temporal", false, "connect to Temporal; the next three flags imply this")
	f.temporal.register(flags)
	flags.StringArrayVar(&f.namespaces, "temporal-namespace", nil, "serve the workflows of this `namespace`; repeat it for more")
	f.codec.register(flags)
	flags.BoolVar(&f.applyRetention, "apply-retention", false, "delete a stream once Temporal has deleted its History; by default that is left to the workers")
}

// complete reads Temporal's configuration, if a flag asks for Temporal. The environment alone never
// does: a server that shares its workers' variables must not begin to decrypt, or to refuse other namespaces.
func (f *providerFlags) complete(flags *pflag.FlagSet, httpNamespace string) error {
	if !flags.Changed("temporal") {
		f.on = slices.ContainsFunc([]string{"temporal-address", "temporal-profile", "temporal-namespace"}, flags.Changed)
	}
	if !f.on {
		if flags.Changed("apply-retention") {
			return errors.New("--apply-retention needs --temporal")
		}
		return f.completeCodecAlone(flags)
	}
	if flags.Changed("temporal-namespace") && (len(f.namespaces) == 0 || slices.Contains(f.namespaces, "")) {
		return errors.New("--temporal-namespace is empty")
	}
	options, configured, err := f.temporal.load()
	if err != nil {
		return err
	}
	f.options = options
	if httpNamespace != "" || len(f.namespaces) == 0 {
		first := cmp.Or(httpNamespace, options.Namespace)
		others := slices.DeleteFunc(f.namespaces, func(namespace string) bool { return namespace == first })
		f.namespaces = slices.Insert(others, 0, first)
	}
	return f.codec.complete(configured)
}

// An unreviewedStore has no stream due for review, so a provider on it deletes nothing. Retention is the workers' choice.
// [provider.KeepStreams] alone would not do: each review that it took would put the workers' own off for a month.
type unreviewedStore struct{ protocol.Store }

func (unreviewedStore) DueForReview(context.Context, protocol.DueRequest) ([]streambed.StreamID, error) {
	return nil, nil
}

// connect starts the provider. Its clients are lazy, so the server starts while Temporal is away.
// It allows no callbacks, which leaves them all to the workers that do.
func (s *service) connect(ctx context.Context) (disconnect func(), _ error) {
	f := &s.provider
	if f.applyRetention {
		s.streams = provider.New(s.store)
	} else {
		s.streams = provider.New(unreviewedStore{s.store}, provider.KeepStreams())
	}
	// Requests under way may use the codec for as long as their grace lasts.
	connected, hangUp := context.WithCancel(afterGrace(ctx))
	var clients []client.Client
	var checks sync.WaitGroup
	disconnect = func() {
		hangUp()
		checks.Wait()
		_ = s.streams.Close() // It fails only on a store of its own.
		for _, c := range clients {
			c.Close()
		}
	}
	metrics := s.meter.providerHandler()
	for _, namespace := range f.namespaces {
		options := f.options
		options.Namespace = namespace
		options.Logger = log.NewStructuredLogger(s.log)
		options.MetricsHandler = metrics
		options.Plugins = []client.Plugin{s.streams}
		options.DataConverter = f.codec.converter(connected, namespace)
		c, err := client.NewLazyClient(options)
		if err != nil {
			disconnect()
			return nil, exitUsage.errorf("making a client for Temporal at %s: %w", options.HostPort, err)
		}
		clients = append(clients, c)
		checks.Go(func() { s.logReach(connected, c, namespace) })
	}
	return disconnect, nil
}

// logReach shows a wrong address, key or namespace at the start, and not at the first request.
func (s *service) logReach(ctx context.Context, c client.Client, namespace string) {
	asking, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	_, err := c.WorkflowService().DescribeNamespace(asking, &workflowservice.DescribeNamespaceRequest{Namespace: namespace})
	logger := s.log.With("address", s.provider.options.HostPort, "namespace", namespace, "codec", s.provider.codec.Endpoint != "")
	if err == nil {
		logger.Info("reached Temporal")
	} else if ctx.Err() == nil {
		logger.Warn("cannot reach Temporal yet; only HTTP requests about workflows and activities need it", "error", err)
	}
}
