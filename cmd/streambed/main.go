// Streambed serves a store of streams, and inspects and maintains one, in a
// directory or through its server. See "streambed help" and docs/cli.md.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	// A closed pipe then fails a write instead of killing the process with its store open.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(int(run(ctx, os.Args[1:])))
}

// interruptible runs f, which reads a terminal or a pipe and so cannot be cancelled, and leaves it behind if ctx ends.
func interruptible(ctx context.Context, f func() error) error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
