package providertest_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/providertest"
)

// listen says what three channels tell it, until they have been quiet for an hour.
func listen(ctx workflow.Context) (heard []string, _ error) {
	prices, _ := provider.SubscribeChannel(ctx, "prices")
	orders, _ := provider.SubscribeChannel(ctx, "stream/orders")
	own, _ := provider.LinkedChannel(ctx, "own")
	for quiet := false; !quiet; {
		selector := workflow.NewSelector(ctx).AddFuture(workflow.NewTimer(ctx, time.Hour), func(workflow.Future) { quiet = true })
		for _, c := range []*provider.Channel{prices, orders, own} {
			c.AddToSelector(ctx, selector, func(n provider.Notification, _ error) {
				var note string
				_ = n.Decode("note", &note)
				heard = append(heard, fmt.Sprint(n.Channel, n.Counter, note, n.Closed))
			})
		}
		selector.Select(ctx)
	}
	return heard, prices.Unsubscribe(ctx)
}

func TestNotify(t *testing.T) {
	env := suite.NewTestWorkflowEnvironment()
	streams, ctx := providertest.New(t, env), t.Context()
	prices, orders := provider.ChannelRef{Name: "prices"}, streams.Standalone("orders")
	notify := func(counter int64) int {
		listeners, err := streams.Channels().Notify(ctx, provider.NotifyRequest{Channel: prices, Counter: counter})
		require.NoError(t, err)
		return listeners
	}
	streams.Notify(provider.NotifyRequest{Channel: prices, Counter: 1, Metadata: map[string]any{"note": "early"}})
	for i, step := range []func(){
		func() { require.Equal(t, 1, notify(2)) },
		func() { streams.Notify(provider.NotifyRequest{Channel: streams.Linked("own"), Counter: 7}) },
		func() {
			require.NoError(t, orders.Create(ctx, streambed.Policy{}))
			p, err := questions.ProducerOn(ctx, orders, streambed.ProducerOptions{})
			require.NoError(t, err)
			_, err = p.Append(ctx, "tea")
			require.NoError(t, err)
		},
		func() { require.NoError(t, orders.Close(ctx)) },
	} {
		env.RegisterDelayedCallback(step, time.Duration(i+1)*59*time.Minute)
	}

	env.ExecuteWorkflow(listen)
	var heard []string
	require.NoError(t, env.GetWorkflowResult(&heard))
	require.Equal(t, []string{"prices1early", "prices2", "own7", "stream/orders1", "stream/orders2completed"}, heard)
	require.Zero(t, notify(3))
}
