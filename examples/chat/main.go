// Command chat streams a model's reply through a worker that is killed half way.
//
//	go run ./examples/chat [file]
//
// It starts a real Temporal server and a worker process. An activity recites the
// file word by word, while the workflow reads along and publishes decisions. Half
// way the worker is killed; a new one takes over, and the reader resumes from its
// cursor. The exit status is 0 only if the reader ends up with exactly the file's text.
//
// Read chat.go first, for the workflow and the activity; then worker.go, for the
// wiring and the reader. The other files stage the show. For a chat in a browser, see examples/webchat.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: go run ./examples/chat [text file]")
	}
	if flag.Parse(); flag.NArg() > 1 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "\nchat:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	if config, ok := os.LookupEnv(workerEnv); ok {
		return workerMain(config)
	}
	text := defaultText
	if flag.NArg() == 1 {
		if text, err = readText(flag.Arg(0)); err != nil {
			return err
		}
	}
	// Ctrl-C and a closed output become errors, so that the clean-up runs.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // A second Ctrl-C does not wait for it.
	if err = demo(ctx, text); err != nil && ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}
