// Command subagents runs an agent with parallel sub-agents, of which one is
// retried and one fails. A single subscription shows what each of them said.
package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/examples/internal/local"
	"github.com/streambed/streambed/provider"
)

func run(ctx context.Context, c client.Client, streams *provider.Provider) error {
	w := worker.New(c, "agents", worker.Options{})
	w.RegisterWorkflow(Lead)
	w.RegisterWorkflow(Research)
	w.RegisterActivity(Model)
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()
	subjects := []string{"moon", "tides", "weather"}
	lead, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: "lead", TaskQueue: "agents"}, Lead, subjects)
	if err != nil {
		return err
	}

	said, err := follow(ctx, streams.Workflow("lead"))
	if err != nil {
		return err
	}
	for _, agent := range append(subjects, "lead") {
		fmt.Printf("%s: %s\n", agent, said[agent])
	}
	return lead.Get(ctx, nil)
}

// follow reads a stream until it closes, and returns the text that stands for each agent.
func follow(ctx context.Context, stream provider.Stream) (map[string]string, error) {
	var kept []provider.Record[string]
	for record, err := range text.Subscribe(ctx, stream) {
		switch {
		case err != nil:
			return nil, err
		case record.Kind == streambed.Superseded:
			kept = slices.DeleteFunc(kept, record.Supersedes)
		default:
			kept = append(kept, record)
		}
	}
	said := map[string]string{}
	for _, record := range kept {
		agent := cmp.Or(record.Workflow(), "lead")
		said[agent] += record.Value
		if record.Kind == streambed.Aborted {
			said[agent] += fmt.Sprintf("[%s]", record.Outcome)
		}
	}
	return said, nil
}

func main() { local.Main(run) }
