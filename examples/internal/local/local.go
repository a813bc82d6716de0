// Package local is the set-up that the small examples share.
package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
)

// An Example is given a client that has the provider.
type Example func(ctx context.Context, c client.Client, streams *provider.Provider) error

// Main runs an example and exits if it fails.
func Main(example Example) {
	if err := run(example); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// run runs an example on a server and a directory of its own, and leaves neither behind.
func run(example Example) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	server, err := devserver.Start(ctx, os.Stderr)
	if err != nil {
		return err
	}
	defer func() { _ = server.Stop() }()
	dir, err := os.MkdirTemp("", "streambed-example-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	streams, err := provider.Open(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, streams.Close()) }()
	c, err := client.Dial(server.ClientOptions(streams))
	if err != nil {
		return err
	}
	defer c.Close()
	return example(ctx, c, streams)
}
