package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/remote"
)

// workerEnv holds a workerConfig as JSON, and makes this program a worker.
const workerEnv = "STREAMBED_WEBCHAT_WORKER"

type workerConfig struct{ Temporal, Namespace, Store string }

// workerMain is main for the worker's process.
func workerMain(encoded string) error {
	var config workerConfig
	if err := json.Unmarshal([]byte(encoded), &config); err != nil {
		return fmt.Errorf("%s: %w", workerEnv, err)
	}
	// The parent decides when this process ends.
	signal.Ignore(os.Interrupt)
	store, err := remote.Dial(context.Background(), config.Store, remote.Options{})
	if err != nil {
		return err
	}
	temporal := devserver.Server{Address: config.Temporal, Namespace: config.Namespace}
	c, err := client.Dial(temporal.ClientOptions(provider.New(store)))
	if err != nil {
		return err
	}
	// The worker inherits the plugin. Its options only make recovery quick to watch.
	w := worker.New(c, taskQueue, worker.Options{StickyScheduleToStartTimeout: time.Second, MaxHeartbeatThrottleInterval: time.Second / 2})
	w.RegisterWorkflow(Conversation)
	w.RegisterActivity(Generate)
	w.RegisterActivity(RunTool)
	if err := w.Start(); err != nil {
		return err
	}
	// If the parent dies, standard input closes.
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// A supervisor keeps one worker running, as a container platform would.
type supervisor struct {
	config workerConfig
	// env is added to the worker's environment.
	env   []string
	kills chan struct{}
}

func newSupervisor(config workerConfig) *supervisor {
	return &supervisor{config: config, kills: make(chan struct{})}
}

// kill is the handler of the page's button.
func (s *supervisor) kill(_ http.ResponseWriter, r *http.Request) {
	select {
	case s.kills <- struct{}{}:
	case <-r.Context().Done():
	}
}

func (s *supervisor) run(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := s.runOne(ctx); err != nil {
			return fmt.Errorf("the worker: %w", err)
		}
	}
	return nil
}

// runOne returns nil once it has killed its worker.
func (s *supervisor) runOne(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	config, _ := json.Marshal(s.config) // Strings cannot fail.
	cmd := exec.Command(self)
	cmd.Env = slices.Concat(os.Environ(), s.env, []string{workerEnv + "=" + string(config)})
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err := <-exited:
		// Someone may have killed it by hand.
		if cmd.ProcessState.Exited() {
			return err
		}
		return nil
	case <-s.kills:
		fmt.Printf("Killing the worker, process %d, with SIGKILL. A new one takes over.\n", cmd.Process.Pid)
	case <-ctx.Done():
	}
	_ = cmd.Process.Kill() // It may have just ended.
	<-exited               //nolint:errcheck // It was killed.
	return nil
}
