// Package devserver starts a real Temporal server on loopback, for examples and tests.
package devserver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
)

// startGrace is how long a cancelled start of the CLI may go on.
const startGrace = 3 * time.Second

// A Server is a running Temporal server.
type Server struct {
	Address, Namespace string
	// Stop ends the server, and all its state.
	Stop func() error
}

// Start runs the temporal program on PATH, or else a server built from the nested
// module, saying so on progress. Each setting is dynamic config, as KEY=JSON.
func Start(ctx context.Context, progress io.Writer, settings ...string) (*Server, error) {
	return start(ctx, progress, database{}, settings)
}

func start(ctx context.Context, progress io.Writer, at database, settings []string) (*Server, error) {
	if cli, err := exec.LookPath("temporal"); err == nil {
		return startCLI(ctx, cli, at, settings)
	}
	binary, err := build(ctx, progress)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(binary, append([]string{"-database", at.file, "-address", at.address}, settings...)...)
	cmd.Stderr = os.Stderr
	// The server stops when this pipe closes, however this process ends.
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, fmt.Errorf("starting the Temporal server: %w", err)
	}
	server := &Server{Stop: func() error { return errors.Join(stdin.Close(), cmd.Wait()) }}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	if _, err := fmt.Fscanln(bufio.NewReader(stdout), &server.Address, &server.Namespace); err != nil {
		return nil, fmt.Errorf("the Temporal server did not start: %w", errors.Join(err, server.Stop()))
	}
	return server, nil
}

func startCLI(ctx context.Context, path string, at database, settings []string) (*Server, error) {
	options := testsuite.DevServerOptions{
		ExistingPath: path, LogLevel: "never", Stdout: io.Discard, DBFilename: at.file,
		ClientOptions: &client.Options{HostPort: at.address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))},
	}
	for _, setting := range settings {
		options.ExtraArgs = append(options.ExtraArgs, "--dynamic-config-value", setting)
	}
	// The SDK abandons the process if its context ends, so let a start finish and then stop it.
	starting, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(startGrace, giveUp) })()
	server, err := testsuite.StartDevServer(starting, options)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", path, err)
	}
	server.Client().Close()
	if ctx.Err() != nil {
		return nil, errors.Join(ctx.Err(), server.Stop())
	}
	return &Server{Address: server.FrontendHostPort(), Namespace: client.DefaultNamespace, Stop: server.Stop}, nil
}

// ClientOptions returns the options that reach the server, logging only errors.
func (s *Server) ClientOptions(plugins ...client.Plugin) client.Options {
	quiet := slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})
	return client.Options{HostPort: s.Address, Namespace: s.Namespace, Plugins: plugins, Logger: log.NewStructuredLogger(slog.New(quiet))}
}
