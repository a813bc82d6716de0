package provider_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

var (
	Words  = provider.NewTopic[string]("words")
	Status = provider.NewTopic[string]("status")
)

func Speak(ctx context.Context) error {
	p, err := Words.Producer(ctx)
	if err == nil {
		_, err = p.Append(ctx, "hello", "world")
	}
	return err
}

func Listen(ctx workflow.Context) error {
	speaking := workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), Speak)
	for word, err := range Words.Reader(ctx).Until(ctx, speaking) {
		if err == nil && word.Kind == streambed.Data {
			err = Status.Publish(ctx, "heard "+word.Value)
		}
		if err != nil {
			return err
		}
	}
	return speaking.Get(ctx, nil)
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "streams")
	must(err)
	defer func() { must(os.RemoveAll(dir)) }()
	streams, err := provider.Open(dir)
	must(err)
	defer func() { must(streams.Close()) }()

	c, err := client.Dial(client.Options{
		HostPort: temporalServer.Address, Namespace: temporalServer.Namespace, Logger: silent,
		Plugins: []client.Plugin{streams},
	})
	must(err)
	defer c.Close()
	w := worker.New(c, "example", worker.Options{})
	w.RegisterWorkflow(Listen)
	w.RegisterActivity(Speak)
	must(w.Start())
	defer w.Stop()
	_, err = c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: "listener", TaskQueue: "example"}, Listen)
	must(err)

	for status, err := range Status.Subscribe(ctx, streams.Workflow("listener"), streambed.Beginning()) {
		must(err)
		fmt.Println(status.Offset, status.Value)
	}
	// Output:
	// 2 heard hello
	// 3 heard world
}
