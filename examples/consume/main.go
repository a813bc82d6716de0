// Command consume has a workflow act on its activity's output while the activity
// still runs. None of that output enters History, and a replay reads it again.
package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/examples/internal/local"
	"github.com/streambed/streambed/provider"
)

var (
	readings = provider.NewTopic[int]("readings")
	alerts   = provider.NewTopic[string]("alerts")
)

// Measure is a long job that reports as it goes.
func Measure(ctx context.Context) error {
	p, err := readings.Producer(ctx)
	if err != nil {
		return err
	}
	for _, reading := range []int{12, 40, 97, 33, 104, 8} {
		time.Sleep(100 * time.Millisecond)
		if err := p.Send(ctx, reading); err != nil {
			return err
		}
	}
	return nil
}

// Monitor raises an alert for each high reading, and returns the total.
func Monitor(ctx workflow.Context) (total int, err error) {
	measuring := workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), Measure)
	var kept []provider.Record[int]
	for reading, err := range readings.Reader(ctx).Until(ctx, measuring) {
		if err != nil {
			return 0, err
		}
		switch reading.Kind {
		case streambed.Superseded: // The activity is starting again.
			kept = slices.DeleteFunc(kept, reading.Supersedes)
		case streambed.Data:
			kept = append(kept, reading)
			if reading.Value <= 90 {
				continue
			}
			if err := alerts.Publish(ctx, fmt.Sprintf("%d is too high", reading.Value)); err != nil {
				return 0, err
			}
		}
	}
	for _, reading := range kept {
		total += reading.Value
	}
	return total, measuring.Get(ctx, nil)
}

func run(ctx context.Context, c client.Client, streams *provider.Provider) error {
	w := worker.New(c, "consume", worker.Options{})
	w.RegisterWorkflow(Monitor)
	w.RegisterActivity(Measure)
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()
	monitor, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: "monitor", TaskQueue: "consume"}, Monitor)
	if err != nil {
		return err
	}

	for alert, err := range alerts.Subscribe(ctx, streams.Workflow("monitor")) {
		if err != nil {
			return err
		}
		if alert.Kind == streambed.Data {
			fmt.Println("alert:", alert.Value)
		}
	}
	var total int
	if err = monitor.Get(ctx, &total); err == nil {
		fmt.Println("total:", total)
	}
	return err
}

func main() { local.Main(run) }
