package provider_test

import (
	"context"
	"fmt"
	"os"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider"
)

func AwaitPrices(ctx workflow.Context) (market string, err error) {
	prices, err := provider.SubscribeChannel(ctx, "prices")
	if err != nil {
		return "", err
	}
	moved, err := prices.Receive(ctx)
	if err == nil {
		err = moved.Decode("market", &market)
	}
	return market, err
}

func ExampleSubscribeChannel() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "streams")
	must(err)
	defer func() { must(os.RemoveAll(dir)) }()
	streams, err := provider.Open(dir)
	must(err)
	defer func() { must(streams.Close()) }()
	c, err := client.Dial(clientOptions(streams))
	must(err)
	defer c.Close()
	w := worker.New(c, "prices", worker.Options{})
	w.RegisterWorkflow(AwaitPrices)
	must(w.Start())
	defer w.Stop()

	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "prices"}, AwaitPrices)
	must(err)
	// It does not matter whether the workflow has subscribed yet.
	_, err = streams.Channels().Notify(ctx, provider.NotifyRequest{
		Channel: provider.ChannelRef{Name: "prices"}, Counter: 1, Metadata: map[string]any{"market": "tea"},
	})
	must(err)
	var market string
	must(run.Get(ctx, &market))
	fmt.Println(market, "moved")
	// Output: tea moved
}
