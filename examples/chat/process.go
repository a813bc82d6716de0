package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/exec"
	"os/signal"
)

// workerEnv holds a workerConfig as JSON, and makes this program a worker.
const workerEnv = "STREAMBED_CHAT_WORKER"

// spawnWorker runs a worker process and yields what it relays, until the stream ends.
// Leaving the loop kills the process with SIGKILL, and drops whatever it had sent ahead.
func spawnWorker(ctx context.Context, config workerConfig) iter.Seq2[event, error] {
	return func(yield func(event, error) bool) {
		self, selfErr := os.Executable()
		encoded, configErr := json.Marshal(config)
		cmd := exec.CommandContext(ctx, self)
		cmd.Env, cmd.Stderr = append(os.Environ(), workerEnv+"="+string(encoded)), os.Stderr
		_, inErr := cmd.StdinPipe()
		stdout, outErr := cmd.StdoutPipe()
		err := errors.Join(selfErr, configErr, inErr, outErr)
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			yield(event{}, fmt.Errorf("starting the worker: %w", err))
			return
		}
		defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()

		for events := json.NewDecoder(stdout); events.More(); {
			var e event
			if err := events.Decode(&e); err != nil {
				yield(e, fmt.Errorf("reading from the worker: %w", err))
				return
			}
			if !yield(e, nil) {
				return
			}
		}
		if err := cmd.Wait(); err != nil {
			yield(event{}, fmt.Errorf("the worker stopped: %w", err))
		}
	}
}

// workerMain is main for the process that spawnWorker starts.
func workerMain(encoded string) error {
	// The parent decides when this process ends. If the parent dies, standard input closes.
	signal.Ignore(os.Interrupt)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	var config workerConfig
	if err := json.Unmarshal([]byte(encoded), &config); err != nil {
		return fmt.Errorf("%s: %w", workerEnv, err)
	}
	return runWorker(context.Background(), config)
}
