package workflowstreams_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/workflowstreams"
)

var Status = provider.NewTopic[string]("status")

// Order takes the state that a run on the library hands on, and nil otherwise.
func Order(ctx workflow.Context, prior *workflowstreams.State) error {
	if _, err := workflowstreams.Serve(ctx, prior); err != nil {
		return err
	}
	return Status.Publish(ctx, "shipped")
}

func ExampleServe() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "streams")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	streams, err := provider.Open(dir)
	check(err)
	defer func() { check(streams.Close()) }()
	c, err := client.Dial(temporalServer.ClientOptions(streams))
	check(err)
	defer c.Close()
	w := worker.New(c, "orders", worker.Options{})
	w.RegisterWorkflow(Order)
	check(w.Start())
	defer w.Stop()

	ctx := context.Background()
	prior := &workflowstreams.State{BaseOffset: 41, Log: []workflowstreams.Item{{Topic: "status", Data: "ChYKCGVuY29kaW5nEgpqc29uL3BsYWluEgYicGFpZCI="}}}
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "orders"}, Order, prior)
	check(err)
	check(run.Get(ctx, nil))
	for status, err := range Status.Subscribe(ctx, streams.Workflow(run.GetID()), streambed.At(41)) {
		check(err)
		fmt.Println(status.Offset, status.Value)
	}
	// Output:
	// 41 paid
	// 42 shipped
}
