// Command agent runs a conversation of several turns: an inbox that outlasts
// continue-as-new, a model call that is retried, and a tool.
package main

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/examples/internal/local"
	"github.com/streambed/streambed/provider"
)

func run(ctx context.Context, c client.Client, streams *provider.Provider) error {
	w := worker.New(c, "agent", worker.Options{})
	w.RegisterWorkflow(Agent)
	w.RegisterActivity(Model)
	w.RegisterActivity(Count)
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()
	agent, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: "agent", TaskQueue: "agent"}, Agent)
	if err != nil {
		return err
	}

	user, err := inbox.ProducerOn(ctx, streams.Workflow("agent"), streambed.ProducerOptions{})
	if err != nil {
		return err
	}
	if _, err := user.Append(ctx, "Hello there", "Tea for two"); err != nil {
		return err
	}
	if err := user.Finish(ctx); err != nil {
		return err
	}
	for answer, err := range answers.Subscribe(ctx, streams.Workflow("agent")) {
		if err != nil {
			return err
		}
		if answer.Kind == streambed.Data {
			fmt.Println(answer.Value)
		}
	}
	return agent.Get(ctx, nil)
}

func main() { local.Main(run) }
