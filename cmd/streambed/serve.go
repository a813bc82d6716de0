package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/access"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/internal/inflight"
	"github.com/streambed/streambed/web"
)

const (
	defaultHTTP = "127.0.0.1:4437"
	defaultGRPC = "127.0.0.1:7070"

	readTokenVariable  = "STREAMBED_READ_TOKEN"
	writeTokenVariable = "STREAMBED_WRITE_TOKEN"
)

// serveFlags are the settings of serve.
type serveFlags struct {
	dir                           string
	postgres                      postgresURLs
	http, grpc, metrics           string
	readTokenFile, writeTokenFile string
	linkKeyFile                   string
	certificate, key              string
	hosts                         []string
	maxBodyBytes                  int64

	access access.Config
	engine engine.Options
	web    web.Options

	provider providerFlags
}

func serveCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve a store over gRPC and HTTP",
		Long: `Serve the store in a directory or in PostgreSQL, making it if need be: over gRPC
to workers and these commands, and over HTTP in the Durable Streams protocol.

With neither --http nor --grpc, both listen on loopback; name one, and the other
stays off. HTTP also has the console at /, and /healthz and /metrics.
SIGTERM stops the server gracefully.

With no token, everyone on this machine may read and write. An address other than
loopback needs a token, and either TLS or --behind-proxy.

With --temporal, HTTP asks Temporal about workflows and takes their activities' appends.
With --codec-endpoint, it passes values through a codec server, with or without --temporal.
` + temporalHelp,
		Example: `  streambed serve --dir ./streams
  streambed serve --dir ./streams --http :4437 --cors-origin http://localhost:5173
  streambed serve --dir ./streams --temporal --codec-endpoint http://localhost:8081
  streambed serve --dir /var/lib/streambed --grpc 0.0.0.0:7070 --metrics :9090 \
    --write-token-file write.token --tls-cert cert.pem --tls-key key.pem`,
		Args: cobra.NoArgs,
	}
	f := new(serveFlags)
	home := addHomeFlags(cmd, "the store's `directory`")
	f.register(cmd.Flags())
	f.provider.register(cmd.Flags())
	cmd.Flags().BoolVar(&c.json, "json", false, "log in JSON")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if f.dir, f.postgres, err = home(); err != nil {
			return err
		}
		if err := f.complete(cmd.Flags()); err != nil {
			return exitUsage.errorf("%w", err)
		}
		log := c.logger()
		if c.json {
			log = slog.New(slog.NewJSONHandler(c, nil))
		}
		f.engine.Logger, f.web.Logger = log, log
		return (&service{serveFlags: f, log: log}).run(cmd.Context())
	}
	return cmd
}

func (f *serveFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.http, "http", "", "serve HTTP at this `address`; :port means loopback (default "+defaultHTTP+")")
	flags.StringVar(&f.grpc, "grpc", "", "serve gRPC at this `address` (default "+defaultGRPC+")")
	flags.StringVar(&f.metrics, "metrics", "", "also serve /healthz and /metrics, and nothing else, at this `address`")
	flags.StringArrayVar(&f.web.Origins, "cors-origin", nil, "let pages of this `origin` use HTTP; repeat it for more")
	flags.StringArrayVar(&f.hosts, "allow-host", nil, "on loopback, accept this `name` in the Host header too, as from a proxy")
	flags.DurationVar(&f.web.LongPollTimeout, "long-poll-timeout", 0, "how long a long poll waits (default 20s)")
	flags.StringVar(&f.web.Namespace, "namespace", "", "the `namespace` of HTTP requests that name none (default $TEMPORAL_NAMESPACE, or \"default\")")
	flags.StringVar(&f.writeTokenFile, "write-token-file", "", "a `file` of read-write tokens, one on each line (default $"+writeTokenVariable+")")
	flags.StringVar(&f.readTokenFile, "read-token-file", "", "a `file` of read-only tokens (default $"+readTokenVariable+")")
	flags.StringVar(&f.linkKeyFile, "link-key-file", "", "a `file` of the keys whose read links HTTP accepts (default $"+linkKeyVariable+")")
	flags.StringVar(&f.certificate, "tls-cert", "", "the PEM `file` of the certificate for every listener")
	flags.StringVar(&f.key, "tls-key", "", "the PEM `file` of its key")
	flags.BoolVar(&f.access.BehindProxy, "behind-proxy", false, "allow any address without TLS, since only a proxy that ends TLS can reach it")
	flags.IntVar(&f.access.MaxConnections, "max-connections", access.DefaultMaxConnections, "the most connections on each listener")
	flags.Var((*sizeFlag)(&f.maxBodyBytes), "max-body", "the largest body of an HTTP request, up to 32MiB (default 16MiB)")
	flags.Var((*sizeFlag)(&f.engine.MemoryBytes), "memory", "the memory budget of the store, and as much again for requests in flight (default 160MiB)")
	flags.DurationVar(&f.engine.ScrubEvery, "scrub-every", time.Hour, "how often to take what has been deleted off the disk")
	f.engine.MinFreeBytes = 256 << 20
	flags.Var((*sizeFlag)(&f.engine.MinFreeBytes), "min-free", "refuse new records when the disk has less free space than this")
}

// complete fills in defaults, and reads the files that the flags name.
func (f *serveFlags) complete(flags *pflag.FlagSet) (err error) {
	// As from an unset variable, which must not turn a listener on or a token off.
	flags.Visit(func(flag *pflag.Flag) {
		if flag.Value.String() == "" {
			err = fmt.Errorf("--%s is empty", flag.Name)
		}
	})
	if err != nil {
		return err
	}
	if f.postgres.url != "" && flags.Changed("min-free") {
		return errors.New("--min-free is for a directory, not for --postgres")
	}
	if f.postgres.url != "" && flags.Changed("scrub-every") {
		return errors.New("--scrub-every is for a directory, not for --postgres")
	}
	if f.http == "" && f.grpc == "" {
		f.http, f.grpc = defaultHTTP, defaultGRPC
	}
	if f.http == "" && (flags.Changed("cors-origin") || flags.Changed("long-poll-timeout")) {
		return errors.New("--cors-origin and --long-poll-timeout are for HTTP, which is off; name its address with --http")
	}
	if f.maxBodyBytes > streambed.MaxBatchBytes {
		return fmt.Errorf("--max-body is at most %s", size(streambed.MaxBatchBytes))
	}
	if err := f.provider.complete(flags, f.web.Namespace); err != nil {
		return err
	}
	if f.provider.on && f.http == "" {
		return errors.New("--temporal is for HTTP, which is off; name its address with --http")
	}
	if f.provider.codec.Endpoint != "" && f.http == "" {
		return errors.New("--codec-endpoint is for HTTP, which is off; name its address with --http")
	}
	if f.provider.on {
		f.web.Namespace = f.provider.namespaces[0]
	}
	f.web.Namespace = cmp.Or(f.web.Namespace, defaultNamespace())
	f.web.Console, f.web.Activities = true, true
	f.web.MaxBodyBytes, f.web.MemoryBytes = int(f.maxBodyBytes), cmp.Or(f.engine.MemoryBytes, inflight.DefaultBytes)
	return f.readCredentials()
}

func (f *serveFlags) readCredentials() (err error) {
	if f.access.WriteTokens, err = readTokens(f.writeTokenFile, writeTokenVariable); err != nil {
		return err
	}
	if f.access.ReadTokens, err = readTokens(f.readTokenFile, readTokenVariable); err != nil {
		return err
	}
	if f.web.LinkKeys, err = readLinkKeys(f.linkKeyFile); err != nil {
		return err
	}
	if f.web.LinkKeys != nil && f.access.Check("") != access.None {
		return errors.New("with no token everyone may read and write, so links would protect nothing; give --write-token-file or --read-token-file too")
	}
	if f.certificate == "" {
		return nil
	}
	certificate, err := readKeyPair(f.certificate, f.key)
	if err != nil {
		return fmt.Errorf("loading --tls-cert and --tls-key: %w", err)
	}
	f.access.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	return nil
}
