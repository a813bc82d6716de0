package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/streambed/streambed/internal/devserver"
)

// serverSettings lift the rate limits, which would otherwise be what is measured.
var serverSettings = []string{
	"frontend.rps=1000000", "frontend.namespaceRPS=1000000", "history.rps=1000000", "matching.rps=1000000",
	"matching.numTaskqueueReadPartitions=1", "matching.numTaskqueueWritePartitions=1",
}

// runAll returns the medians of the workloads, as far as it got.
func runAll(ctx context.Context, s settings, chosen []workload) (all results, err error) {
	all = results{}
	for i, w := range chosen {
		fmt.Fprintf(os.Stderr, "[%d/%d] %s\n", i+1, len(chosen), w.name)
		measured, err := runWorkload(ctx, s, &w)
		if err != nil {
			return all, fmt.Errorf("%s: %w", w.name, err)
		}
		all = append(all, measured.medians()...)
	}
	return all, nil
}

// runWorkload lets the systems take turns, so that a disk or a neighbour that changes pace affects them all.
func runWorkload(ctx context.Context, s settings, w *workload) (all results, err error) {
	root, err := os.MkdirTemp(s.Dir, "streambed-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	if w.once {
		s.Rounds = 1
	}
	// Round 0 prepares.
	for round := range s.Rounds + 1 {
		for i, e := range w.entrants {
			if round == 0 && w.prepare == nil {
				continue
			}
			spec := trialSpec{Settings: s, Workload: w.name, entrant: e, Prepare: round == 0, Dir: filepath.Join(root, strconv.Itoa(i))}
			measured, err := spawn(ctx, w, spec)
			if err == nil && w.prepare == nil {
				err = os.RemoveAll(spec.Dir)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", e.System, err)
			}
			for _, r := range measured {
				fmt.Fprintf(os.Stderr, "  %d/%d  %-34s %-16s %s\n", round, s.Rounds, r.Workload, r.System, r)
			}
			all = append(all, measured...)
		}
	}
	return all, nil
}

// spawn runs a trial in a process of its own, so that it inherits no heap, and on a Temporal server of its own.
func spawn(ctx context.Context, w *workload, spec trialSpec) (measured results, err error) {
	if w.temporal {
		server, startErr := devserver.Start(ctx, os.Stderr, serverSettings...)
		if startErr != nil {
			return nil, startErr
		}
		defer func() { err = errors.Join(err, server.Stop()) }()
		spec.Address, spec.Namespace = server.Address, server.Namespace
	}
	self, selfErr := os.Executable()
	data, jsonErr := json.Marshal(spec)
	if err := errors.Join(selfErr, jsonErr, os.MkdirAll(spec.Dir, 0o700)); err != nil {
		return nil, err
	}
	// What the last trial left unwritten must not slow this one.
	syscall.Sync()
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), trialVar+"="+string(data)), os.Stderr
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 10*time.Second
	out, err := cmd.Output()
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(out, &measured)
	return measured, err
}
