package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"
)

const temporalHelp = `Temporal is found as its own command line finds it: by TEMPORAL_ADDRESS, TEMPORAL_API_KEY
and the other variables, or by a profile in temporal.toml.`

// temporalFlags override the SDK's environment configuration.
type temporalFlags struct{ address, namespace, profile string }

func addTemporalFlags(cmd *cobra.Command) *temporalFlags {
	f := new(temporalFlags)
	cmd.Flags().StringVar(&f.address, "temporal-address", "", "Temporal's `host:port`")
	cmd.Flags().StringVar(&f.namespace, "temporal-namespace", "", "Temporal's `namespace`")
	cmd.Flags().StringVar(&f.profile, "temporal-profile", "", "the `profile` in temporal.toml")
	return f
}

func (f *temporalFlags) dial(ctx context.Context) (_ client.Client, namespace string, _ error) {
	options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{ConfigFileProfile: f.profile})
	if err != nil {
		return nil, "", fmt.Errorf("reading Temporal's configuration: %w", err)
	}
	options.HostPort = cmp.Or(f.address, options.HostPort, client.DefaultHostPort)
	options.Namespace = cmp.Or(f.namespace, options.Namespace, client.DefaultNamespace)
	options.Logger = log.NewStructuredLogger(slog.Default())
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, "", fmt.Errorf("cannot reach Temporal at %s; set TEMPORAL_ADDRESS or --temporal-address: %w", options.HostPort, err)
	}
	return c, options.Namespace, nil
}
