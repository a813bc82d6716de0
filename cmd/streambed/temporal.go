package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/BurntSushi/toml"
	"github.com/spf13/pflag"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"
)

const temporalHelp = `Temporal is found as its own command line finds it: by TEMPORAL_ADDRESS, TEMPORAL_API_KEY
and the other variables, or by a profile in temporal.toml.`

// temporalFlags override the SDK's environment configuration.
type temporalFlags struct{ address, profile string }

func (f *temporalFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.address, "temporal-address", "", "Temporal's `host:port`")
	flags.StringVar(&f.profile, "temporal-profile", "", "the `profile` in temporal.toml")
}

// loadProfile returns the profile, with the environment's overrides. It reads none of the files that the profile names.
func (f *temporalFlags) loadProfile() (envconfig.ClientConfigProfile, error) {
	profile, err := envconfig.LoadClientConfigProfile(envconfig.LoadClientConfigProfileOptions{ConfigFileProfile: f.profile})
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		// The parser quotes what it found, which may be an API key.
		err = fmt.Errorf("line %d of the file is not valid TOML; a text value needs quotes", syntax.Position.Line)
	}
	if err != nil {
		return profile, fmt.Errorf("reading Temporal's configuration: %w", err)
	}
	return profile, nil
}

// load returns the configuration, with its defaults filled in. The options do not use the codec, which may be nil.
func (f *temporalFlags) load() (options client.Options, _ *envconfig.ClientConfigCodec, _ error) {
	profile, err := f.loadProfile()
	if err != nil {
		return options, nil, err
	}
	if options, err = profile.ToClientOptions(envconfig.ToClientOptionsRequest{}); err != nil {
		return options, nil, fmt.Errorf("reading Temporal's configuration: %w", err)
	}
	options.HostPort = cmp.Or(f.address, options.HostPort, client.DefaultHostPort)
	options.Namespace = cmp.Or(options.Namespace, client.DefaultNamespace)
	return options, profile.Codec, nil
}

// dial returns a client in the given namespace, or else in the configured one.
func (f *temporalFlags) dial(ctx context.Context, given string) (_ client.Client, namespace string, _ error) {
	options, _, err := f.load()
	if err != nil {
		return nil, "", err
	}
	options.Namespace = cmp.Or(given, options.Namespace)
	options.Logger = log.NewStructuredLogger(slog.Default())
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, "", fmt.Errorf("cannot reach Temporal at %s; set TEMPORAL_ADDRESS or --temporal-address: %w", options.HostPort, err)
	}
	return c, options.Namespace, nil
}
