package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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

// trialLimit ends a trial that hangs. The longest take about two minutes.
const trialLimit = 5 * time.Minute

// runAll measures the workloads for which all lacks a figure, and saves the medians after each. It goes on past a failure.
func runAll(ctx context.Context, s settings, chosen []workload, all results) (_ results, failures error) {
	for i, w := range chosen {
		if ctx.Err() != nil {
			return all, errors.Join(failures, context.Cause(ctx))
		} else if all.cover(&w) {
			continue
		}
		fmt.Fprintf(os.Stderr, "[%d/%d] %s\n", i+1, len(chosen), w.name)
		start := time.Now()
		measured, err := runWorkload(ctx, s, &w, spawn)
		fmt.Fprintf(os.Stderr, "  %s took %s\n", w.name, time.Since(start).Round(time.Second))
		all = append(all.where(func(r result) bool { return !slices.Contains(w.entrants, r.entrant(&w)) }), measured.medians()...)
		failures = errors.Join(failures, err, all.save(s.JSON))
	}
	return all, failures
}

// runWorkload lets the systems take turns, so that a disk or a neighbour that changes pace affects them all.
// One that fails a round has no figures.
func runWorkload(ctx context.Context, s settings, w *workload, run func(context.Context, trialSpec, bool) (results, error)) (all results, failures error) {
	root, err := os.MkdirTemp(s.Dir, "streambed-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { failures = errors.Join(failures, os.RemoveAll(root)) }()
	if w.once {
		s.Rounds = 1
	}
	failed := map[entrant]bool{}
	// Round 0 prepares.
	for round := range s.Rounds + 1 {
		for i, e := range w.entrants {
			if failed[e] || (round == 0 && w.prepare == nil) {
				continue
			}
			spec := trialSpec{Settings: s, Workload: w.name, entrant: e, Prepare: round == 0, Dir: filepath.Join(root, strconv.Itoa(i))}
			measured, err := run(ctx, spec, w.temporal)
			if w.prepare == nil {
				err = errors.Join(err, os.RemoveAll(spec.Dir))
			}
			if err != nil {
				err = fmt.Errorf("%s, %s, round %d: %w", w.name, e.System, round, err)
				if failed[e], failures = true, errors.Join(failures, err); ctx.Err() != nil {
					return nil, failures
				}
				fmt.Fprintln(os.Stderr, "  FAILED", err)
				all = all.where(func(r result) bool { return r.entrant(w) != e })
				continue
			}
			for _, r := range measured {
				fmt.Fprintf(os.Stderr, "  %d/%d  %-34s %-16s %s\n", round, s.Rounds, r.Workload, r.System, r)
			}
			all = append(all, measured...)
		}
	}
	return all, failures
}

// spawn runs a trial in a process of its own, so that it inherits no heap, and on a Temporal server of its own.
func spawn(ctx context.Context, spec trialSpec, temporal bool) (measured results, err error) {
	if temporal {
		server, startErr := devserver.Start(ctx, os.Stderr, serverSettings...)
		if startErr != nil {
			return nil, startErr
		}
		defer func() {
			// The trial's figures stand, however its server ends.
			if err := server.Stop(); err != nil {
				fmt.Fprintln(os.Stderr, "  stopping Temporal:", err)
			}
		}()
		spec.Address, spec.Namespace = server.Address, server.Namespace
	}
	ctx, cancel := context.WithTimeoutCause(ctx, trialLimit, fmt.Errorf("not done after %s", trialLimit))
	defer cancel()
	cmd, err := spec.command(ctx)
	if err := errors.Join(err, os.MkdirAll(spec.Dir, 0o700)); err != nil {
		return nil, err
	}
	// What the last trial left unwritten must not slow this one.
	syscall.Sync()
	out, err := cmd.Output()
	if err != nil {
		return nil, errors.Join(err, context.Cause(ctx))
	}
	err = json.Unmarshal(out, &measured)
	return measured, err
}

// command returns this program, set to run the trial. It ends with this process, and its servers end with it.
func (spec trialSpec) command(ctx context.Context) (*exec.Cmd, error) {
	data, err := json.Marshal(spec)
	// This name still works if the file has been replaced, or has left the build cache.
	cmd := exec.CommandContext(ctx, "/proc/self/exe")
	cmd.Env, cmd.Stderr = append(os.Environ(), trialVar+"="+string(data)), os.Stderr
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 10*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd, err
}
