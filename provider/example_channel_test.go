package provider_test

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/client"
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
	streams, c, stop := startWorker(AwaitPrices) // as in the package's example
	defer stop()

	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "example"}, AwaitPrices)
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
