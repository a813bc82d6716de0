// Command follow has three workflows follow one standalone stream. Its channel tells them
// that the stream has moved, and each then reads it, in an activity, from its own cursor.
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

var (
	orders = streambed.Name{ID: "orders"}
	items  = provider.NewTopic[string]("items")
)

// Tally counts the orders for one item, until the stream closes.
func Tally(ctx workflow.Context, item string) (total int, err error) {
	moves, err := provider.SubscribeChannel(ctx, provider.StreamChannel(orders, "").Name)
	if err != nil {
		return 0, err
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute})
	var read Reading
	for moved, err := range moves.Notifications(ctx) {
		if err == nil {
			err = workflow.ExecuteActivity(ctx, "Read", item, read.Cursor).Get(ctx, &read)
		}
		if total += read.Count; err != nil || moved.Closed != "" {
			return total, err
		}
	}
	return total, nil
}

// A Reading is what one look at the stream found, and where the next goes on.
type Reading struct {
	Count  int
	Cursor streambed.Cursor
}

type activities struct{ streams *provider.Provider }

func (a activities) Read(ctx context.Context, item string, after streambed.Cursor) (Reading, error) {
	read := Reading{Cursor: after}
	for record, err := range a.streams.Stream(orders).Snapshot(ctx, streambed.After(after)) {
		var ordered string
		if err == nil && record.Value.HasValue() {
			err = record.Value.Get(&ordered)
		}
		if err != nil {
			return read, err
		}
		if read.Cursor = record.Cursor; ordered == item {
			read.Count++
		}
	}
	return read, nil
}

func run(ctx context.Context, c client.Client, streams *provider.Provider) error {
	w := worker.New(c, "follow", worker.Options{})
	w.RegisterWorkflow(Tally)
	w.RegisterActivity(&activities{streams})
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()
	stream := streams.Stream(orders)
	if err := stream.Create(ctx, streambed.Policy{}); err != nil {
		return err
	}
	menu := []string{"tea", "coffee", "cake"}
	for _, item := range menu {
		if _, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: item, TaskQueue: "follow"}, Tally, item); err != nil {
			return err
		}
	}

	// The writer knows nothing of who listens.
	producer, err := items.ProducerOn(ctx, stream, streambed.ProducerOptions{})
	for i := 0; i < 100 && err == nil; i++ {
		_, err = producer.Append(ctx, menu[i%5%3])
		time.Sleep(10 * time.Millisecond)
	}
	if err == nil {
		err = stream.Close(ctx)
	}
	for i := 0; i < len(menu) && err == nil; i++ {
		var total int
		if err = c.GetWorkflow(ctx, menu[i], "").Get(ctx, &total); err == nil {
			fmt.Println(menu[i], total)
		}
	}
	return err
}

func main() { local.Main(run) }
