package main

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"runtime"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

const (
	kibibytes unit = "KiB"
	// warmWorkflows are started first, so that what a process makes only once is not counted.
	warmWorkflows = 50
)

// idleMemory is what the plugin adds to a workflow that has published and waits on a reader.
// One process holds the same number of workflows without the plugin and with it.
var idleMemory = workload{name: "idle-memory", entrants: entrants(ours), temporal: true, once: true, targets: []target{{bound: 20}}, run: func(t *trial) error {
	count := t.Settings.scaled(600)
	store, err := t.openStore()
	if err != nil {
		return err
	}
	_, without, err := holdIdle(t, "none", nil, count)
	if err != nil {
		return err
	}
	h, with, err := holdIdle(t, ours, store, count)
	if err != nil {
		return err
	}
	subscriber, err := growthFor(t, count, func(from, to int) error {
		return each(to-from, 16, func(i int) error {
			next, _ := iter.Pull2(streambedRelay{h}.subscribeTo(fmt.Sprint(ours, from+i)))
			_, err, _ := next()
			go next() //nolint:errcheck // Nothing comes until the trial ends.
			return err
		})
	})
	t.report("", with-without, kibibytes)
	t.report("/no-plugin", without, kibibytes)
	t.report("/subscriber", subscriber, kibibytes)
	return err
}}

// holdIdle starts workflows on a queue of their own, and returns the memory of each. With no store they have no plugin.
func holdIdle(t *trial, queue string, store streambed.Store, count int) (*host, float64, error) {
	h, err := t.host(store)
	if err != nil {
		return nil, 0, err
	}
	var started atomic.Int64
	w := worker.New(h.Client, queue, worker.Options{LocalActivityWorkerOnly: true})
	w.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		if !workflow.IsReplaying(ctx) {
			started.Add(1)
		}
		if store == nil {
			return forever(ctx)
		}
		return waiter(ctx)
	}, workflow.RegisterOptions{Name: workflowName})
	t.later(func() error {
		w.Stop()
		return nil
	})
	if err := w.Start(); err != nil {
		return nil, 0, err
	}
	size, err := growthFor(t, count, func(from, to int) error {
		err := each(to-from, 16, func(i int) error {
			_, err := h.ExecuteWorkflow(t.ctx, client.StartWorkflowOptions{ID: fmt.Sprint(queue, from+i), TaskQueue: queue}, workflowName)
			return err
		})
		for err == nil && started.Load() < int64(to) {
			err = t.sleep(10 * time.Millisecond)
		}
		return err
	})
	return h, size, err
}

// growthFor returns the KiB that each of count things keeps, once add has made them.
func growthFor(t *trial, count int, add func(from, to int) error) (float64, error) {
	if err := add(0, warmWorkflows); err != nil {
		return 0, err
	}
	before, err := liveBytes(t)
	if err == nil {
		err = add(warmWorkflows, warmWorkflows+count)
	}
	after, lateErr := liveBytes(t)
	return (after - before) / float64(count) / 1024, errors.Join(err, lateErr)
}

// liveBytes returns the size of the heap's live objects and of all stacks. It takes the least of
// several counts, since a call to Temporal that is under way holds as much as fifty workflows do.
func liveBytes(t *trial) (least float64, err error) {
	least = math.Inf(1)
	for i := 0; i < 6 && err == nil; i++ {
		err = t.sleep(200 * time.Millisecond)
		// Each collection halves the stacks that are too large, and two empty the pools.
		runtime.GC()
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		least = min(least, float64(stats.HeapAlloc+stats.StackInuse))
	}
	return least, err
}
