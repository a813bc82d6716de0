package main

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

const tasks, publishesPerTask = 500, 100

// taskOverhead times updates, each of which is one Workflow Task. The system "none" has no plugin and publishes nothing.
var taskOverhead = workload{
	name: "task-overhead", entrants: entrants(ours, "none"), temporal: true, targets: []target{{against: "none", bound: 1.2}},
	run: func(t *trial) error {
		h, err := t.hostSystem()
		if err != nil {
			return err
		}
		events := t.events()[:tasks*publishesPerTask]
		if h.streams == nil {
			events = nil
		}
		err = h.serve(func(ctx workflow.Context) error {
			if err := workflow.SetUpdateHandler(ctx, "step", publishNext(events)); err != nil {
				return err
			}
			return forever(ctx)
		})
		if err == nil {
			_, err = h.start(workflowID)
		}
		if err != nil {
			return err
		}
		var times []time.Duration
		_, err = t.timed(func() (err error) {
			for i := 0; i < tasks && err == nil; i++ {
				start := time.Now()
				err = h.update("step", nil)
				times = append(times, time.Since(start))
			}
			return err
		})
		if t.reportTime("", percentile(times, 50)); err != nil || h.streams == nil {
			return err
		}
		return h.checkEvents(events)
	},
}

func publishNext(events []event) func(workflow.Context) error {
	return func(ctx workflow.Context) (err error) {
		for i := 0; i < publishesPerTask && len(events) > 0 && err == nil; i++ {
			err, events = eventTopic.Publish(ctx, events[0]), events[1:]
		}
		return err
	}
}

func (h *host) checkEvents(want []event) error {
	for record, err := range h.streams.Workflow(workflowID).Snapshot(h.ctx, streambed.Beginning()) {
		var e event
		if err == nil {
			err = record.Value.Get(&e)
		}
		if err != nil {
			return err
		}
		if len(want) == 0 || e != want[0] {
			return fmt.Errorf("offset %d has %+v", record.Offset, e)
		}
		want = want[1:]
	}
	if len(want) > 0 {
		return fmt.Errorf("%d events are missing", len(want))
	}
	return nil
}
