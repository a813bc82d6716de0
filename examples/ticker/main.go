// Command ticker publishes through continue-as-new into a stream that keeps only
// its last records. The reader notices neither: offsets just go on.
package main

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/examples/internal/local"
	"github.com/streambed/streambed/provider"
)

var ticks = provider.NewTopic[string]("ticks")

// Ticker ticks twice in each of three runs. Nothing about the stream is in its arguments.
func Ticker(ctx workflow.Context, run int) error {
	if err := provider.SetPolicy(ctx, streambed.Policy{MaxRecords: 4}); err != nil {
		return err
	}
	for range 2 {
		if err := workflow.Sleep(ctx, time.Second); err != nil {
			return err
		}
		if err := ticks.Publish(ctx, fmt.Sprint("tick from run ", run)); err != nil {
			return err
		}
	}
	if run == 3 {
		return nil
	}
	return workflow.NewContinueAsNewError(ctx, Ticker, run+1)
}

func run(ctx context.Context, c client.Client, streams *provider.Provider) error {
	w := worker.New(c, "ticker", worker.Options{})
	w.RegisterWorkflow(Ticker)
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()
	if _, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: "ticker", TaskQueue: "ticker"}, Ticker, 1); err != nil {
		return err
	}

	stream := streams.Workflow("ticker")
	for tick, err := range ticks.Subscribe(ctx, stream) {
		if err != nil {
			return err
		}
		fmt.Println(tick.Offset, tick.Value)
	}
	info, err := stream.Describe(ctx)
	if err == nil {
		fmt.Printf("%s, with offsets %d to %d retained\n", info.Closed, info.Base, info.End-1)
	}
	return err
}

func main() { local.Main(run) }
