package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote"
)

const (
	tokenVariable = "STREAMBED_TOKEN"
	// outageTimeout is how long a command waits at its start for a server's store.
	outageTimeout = 5 * time.Second
)

var serverBackend = backend{
	flag: "server", usage: "the server's gRPC address, as `host:port`",
	prepare: func(c *console, flags *pflag.FlagSet) opener {
		d := &dialer{console: c}
		flags.StringVar(&d.tokenFile, "token-file", "", "the `file` with the server's token (default $"+tokenVariable+", the token itself)")
		flags.StringVar(&d.authority, "tls-ca", os.Getenv("STREAMBED_TLS_CA"), "use TLS, trusting the certificates in this PEM `file` (default $STREAMBED_TLS_CA)")
		flags.Lookup("tls-ca").DefValue = ""
		flags.BoolVar(&d.tls, "tls", false, "use TLS on loopback too")
		flags.BoolVar(&d.plaintext, "plaintext", false, "use no TLS, even off loopback")
		return d.dial
	},
}

type dialer struct {
	*console
	tokenFile, authority string
	tls, plaintext       bool
}

func (d *dialer) dial(ctx context.Context, address string) (protocol.Store, error) {
	if strings.Contains(address, "://") {
		return nil, exitUsage.errorf("--server is the host:port that serve was given as --grpc, not a URL")
	}
	options, err := d.options()
	if err != nil {
		return nil, err
	}
	store, err := remote.Dial(ctx, address, options)
	switch {
	case errors.Is(err, streambed.ErrInvalid):
		return nil, exitUsage.errorf("%w", err)
	case errors.Is(err, remote.ErrDenied), err != nil && ctx.Err() != nil:
		return nil, err
	case err != nil:
		return nil, exitUnavailable.errorf("%w\nCheck that this is the --grpc address of a running server and, if that has TLS, pass --tls or --tls-ca.", err)
	}
	// A client waits out a store that has failed, but whoever runs a command wants to be told.
	probing, cancel := context.WithTimeout(ctx, outageTimeout)
	defer cancel()
	if _, err := store.Describe(probing, streambed.StreamID{}); !errors.Is(err, streambed.ErrNotFound) {
		if ctx.Err() == nil {
			err = exitUnavailable.errorf("%w\nThe server's log says more; if its store has failed, mend the disk and restart it.", err)
		}
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

func (d *dialer) options() (remote.Options, error) {
	options := remote.Options{Plaintext: d.plaintext, MustConnect: true, Logger: d.logger()}
	if d.tokenFile != "" || os.Getenv(tokenVariable) != "" {
		tokens, err := readTokens(d.tokenFile, tokenVariable)
		if err != nil {
			return options, err
		}
		options.Token = tokens[0]
	}
	if d.plaintext && (d.tls || d.authority != "") {
		return options, exitUsage.errorf("--plaintext cannot go with --tls, --tls-ca or $STREAMBED_TLS_CA")
	} else if d.tls || d.authority != "" {
		options.TLS = new(tls.Config)
	}
	if d.authority != "" {
		certificates, err := readPEM(d.authority)
		if options.TLS.RootCAs = x509.NewCertPool(); err == nil && !options.TLS.RootCAs.AppendCertsFromPEM(certificates) {
			err = fmt.Errorf("%s holds no certificate in PEM", shellWord(d.authority))
		}
		return options, err
	}
	return options, nil
}
