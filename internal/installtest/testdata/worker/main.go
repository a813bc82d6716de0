// A user's program that streams through a worker. Its arguments are the server's
// address, a namespace and a directory.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider"
)

var Words = provider.NewTopic[string]("words")

func Greet(ctx workflow.Context) error {
	if err := Words.Publish(ctx, "hello"); err != nil {
		return err
	}
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	return workflow.ExecuteActivity(ctx, Name).Get(ctx, nil)
}

func Name(ctx context.Context) error {
	words, err := Words.Producer(ctx)
	if err != nil {
		return err
	}
	return words.Send(ctx, "world")
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	streams, err := provider.Open(os.Args[3])
	must(err)
	defer streams.Close()
	c, err := client.Dial(client.Options{HostPort: os.Args[1], Namespace: os.Args[2], Plugins: []client.Plugin{streams}, Logger: sdklog.NewStructuredLogger(slog.Default())})
	must(err)
	defer c.Close()
	w := worker.New(c, "greet", worker.Options{})
	w.RegisterWorkflow(Greet)
	w.RegisterActivity(Name)
	must(w.Start())
	defer w.Stop()

	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: "greeting", TaskQueue: "greet"}, Greet)
	must(err)
	for record, err := range Words.Subscribe(ctx, streams.Workflow(run.GetID())) {
		must(err)
		fmt.Println(record.Offset, record.Value)
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
