package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
)

// trialVar holds the spec of a process that is to run one trial.
const trialVar = "STREAMBED_BENCH_TRIAL"

type trialSpec struct {
	entrant
	Settings settings
	Workload string
	Prepare  bool
	// Dir is the system's own.
	Dir string
	// Address and Namespace are Temporal's, if the workload needs it.
	Address, Namespace string
}

// A trial is one system's turn at one workload.
type trial struct {
	trialSpec
	ctx      context.Context
	openOurs func(*trial) (system, error)
	measured results
	closers  []func() error
}

func runTrial(ctx context.Context, spec string) error {
	t := &trial{ctx: ctx}
	if err := json.Unmarshal([]byte(spec), &t.trialSpec); err != nil {
		return err
	}
	w := &workloads[findWorkload(t.Workload)]
	step := w.run
	t.openOurs = w.openOurs
	switch {
	case t.Prepare:
		step = w.prepare
	case t.System == storeServer:
		step = serveStore
	case t.System == bareServer:
		step = serveLogFile
	}
	err := step(t)
	return errors.Join(err, t.close(), json.NewEncoder(os.Stdout).Encode(t.measured))
}

// later has f run when the trial ends, or at [trial.close].
func (t *trial) later(f func() error) { t.closers = append(t.closers, f) }

func (t *trial) close() (err error) {
	for _, f := range slices.Backward(t.closers) {
		err = errors.Join(err, f())
	}
	t.closers = nil
	return err
}

// timed returns how long f took. It is the part of a trial that -profile covers.
func (t *trial) timed(f func() error) (_ time.Duration, err error) {
	if t.Settings.Profile != "" {
		name := filepath.Join(t.Settings.Profile, t.Workload+"."+t.System)
		file, createErr := os.Create(name + ".prof")
		allocs, allocsErr := os.Create(name + ".allocs.prof")
		if err := errors.Join(createErr, allocsErr, pprof.StartCPUProfile(file)); err != nil {
			return 0, err
		}
		defer func() {
			pprof.StopCPUProfile()
			err = errors.Join(err, file.Close(), pprof.Lookup("allocs").WriteTo(allocs, 0), allocs.Close())
		}()
	}
	start := time.Now()
	err = f()
	return time.Since(start), err
}

// report records a figure. The workload's main one has no name; the others' start with a slash.
func (t *trial) report(figure string, value float64, unit unit) {
	if t.Size != 0 {
		figure += fmt.Sprint("@", t.Size)
	}
	t.measured = append(t.measured, result{t.Workload + figure, t.System, value, unit})
}

func (t *trial) reportRate(figure string, records int, took time.Duration) {
	t.report(figure, float64(records)/took.Seconds(), recordsPerSecond)
}

func (t *trial) reportTime(figure string, took time.Duration) {
	t.report(figure, took.Seconds()*1000, milliseconds)
}

// reportLatencies reports the median and the 99th percentile.
func (t *trial) reportLatencies(latencies []time.Duration) {
	t.reportTime("", percentile(latencies, 50))
	t.reportTime("/p99", percentile(latencies, 99))
}

// reportMemory reports the most that the whole process has had resident.
func (t *trial) reportMemory(figure string) error {
	self, err := procfs.Self()
	if err != nil {
		return err
	}
	status, err := self.NewStatus()
	t.report(figure, float64(status.VmHWM)/(1<<20), mebibytes)
	return err
}

// diskBytes returns the size of the system's files.
func (t *trial) diskBytes() (size int64, err error) {
	err = filepath.WalkDir(t.Dir, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && !entry.IsDir() {
			if info, err = entry.Info(); err == nil {
				size += info.Size()
			}
		}
		// A running system deletes files.
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return size, err
}

func (t *trial) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
	}
	return t.ctx.Err()
}

// each runs f for 0 to n-1, so many at once.
func each(n, atOnce int, f func(i int) error) error {
	var all errgroup.Group
	for first := range min(n, atOnce) {
		all.Go(func() (err error) {
			for i := first; i < n && err == nil; i += atOnce {
				err = f(i)
			}
			return err
		})
	}
	return all.Wait()
}
