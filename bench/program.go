package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/streambed/streambed"
)

// checkout returns the directory of the repository that this program is run in.
func checkout(ctx context.Context) (string, error) {
	dir, err := exec.CommandContext(ctx, "go", "list", "-f", "{{.Dir}}", reflect.TypeFor[streambed.Cursor]().PkgPath()).Output()
	if err != nil {
		return "", fmt.Errorf("run this in a checkout of streambed: %w", err)
	}
	return strings.TrimSpace(string(dir)), nil
}

// buildCLI returns the command line, built from the checkout. It is kept in the user's cache,
// so that only the first run waits for the linker, and is checked by a workload's first trial.
func (t *trial) buildCLI() (string, error) {
	link := filepath.Join(filepath.Dir(t.Dir), "streambed")
	if _, err := os.Stat(link); err == nil {
		return link, nil
	}
	root, rootErr := checkout(t.ctx)
	cache, err := os.UserCacheDir()
	if err := errors.Join(rootErr, err); err != nil {
		return "", err
	}
	binary := filepath.Join(cache, "streambed", "bench", root, "streambed")
	if out, err := exec.CommandContext(t.ctx, "go", "build", "-C", root, "-buildvcs=false", "-o", binary, "./cmd/streambed").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the command line: %w\n%s", err, out)
	}
	return link, os.Symlink(binary, link)
}

// program returns a command that ends with this process, and takes no store or token from the environment.
func program(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "STREAMBED_") })
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// startServer starts a server that is to listen on a port of loopback and to stop at SIGTERM, and returns its address once it does.
func (t *trial) startServer(command func(ctx context.Context, port string) *exec.Cmd) (address string, _ error) {
	port, err := freePort()
	if err != nil {
		return "", err
	}
	server := command(context.WithoutCancel(t.ctx), port)
	var output strings.Builder
	server.Stdout, server.Stderr = &output, &output
	if err := server.Start(); err != nil {
		return "", err
	}
	running, ended := context.WithCancelCause(t.ctx)
	waited := make(chan error, 1)
	go func() {
		err := server.Wait()
		if err != nil {
			err = fmt.Errorf("%s: %w\n%s", filepath.Base(server.Path), err, &output)
		}
		ended(err)
		waited <- err
	}()
	t.later(func() error {
		_ = server.Process.Signal(syscall.SIGTERM) // If it has ended, Wait says why.
		return <-waited
	})
	address = "127.0.0.1:" + port
	conn, err := backoff.Retry(running, func() (net.Conn, error) { return net.Dial("tcp", address) },
		backoff.WithBackOff(backoff.NewConstantBackOff(10*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	if err != nil {
		return "", err
	}
	return address, conn.Close()
}

// serveCLI runs 'streambed serve' on a directory, with one listener: "--http" or "--grpc".
func (t *trial) serveCLI(dir, listener string) (address string, _ error) {
	binary, err := t.buildCLI()
	if err != nil {
		return "", err
	}
	return t.startServer(func(ctx context.Context, port string) *exec.Cmd {
		return program(ctx, binary, "serve", "--dir", dir, listener, "127.0.0.1:"+port)
	})
}
