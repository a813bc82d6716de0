package provider_test

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// Agent hands the first of its helpers the rest of them.
func Agent(ctx workflow.Context, helpers []string) error {
	if len(helpers) > 0 {
		child := workflow.WithWorkflowID(provider.ShareStream(ctx), helpers[0])
		if err := workflow.ExecuteChildWorkflow(child, Agent, helpers[1:]).Get(ctx, nil); err != nil {
			return err
		}
	}
	return Status.Publish(ctx, "done")
}

func ExampleShareStream() {
	ctx := context.Background()
	streams, c, stop := startWorker(Agent) // as in the package's example
	defer stop()
	_, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: "lead", TaskQueue: "example"}, Agent, []string{"child", "grandchild"})
	must(err)

	for status, err := range Status.Subscribe(ctx, streams.Workflow("lead")) {
		must(err)
		fmt.Printf("%q: %s\n", status.Workflow(), status.Value)
	}
	// Output:
	// "grandchild": done
	// "child": done
	// "": done
}

func ExampleTopic_ReaderOn() {
	// Its result is every word of a standalone stream, once that has closed.
	gather := func(ctx workflow.Context) (words []string, _ error) {
		for word, err := range Words.ReaderOn(ctx, streambed.Name{ID: "inbox"}).Values(ctx) {
			if err != nil {
				return nil, err
			}
			words = append(words, word)
		}
		return words, nil
	}

	ctx := context.Background()
	streams, c, stop := startWorker(gather) // as in the package's example
	defer stop()
	inbox := streams.Standalone("inbox")
	must(inbox.Create(ctx, streambed.Policy{}))
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "example"}, gather)
	must(err)

	p, err := Words.ProducerOn(ctx, inbox, streambed.ProducerOptions{})
	must(err)
	_, err = p.Append(ctx, "hello", "world")
	must(err)
	must(inbox.Close(ctx))
	var words []string
	must(run.Get(ctx, &words))
	fmt.Println(words)
	// Output: [hello world]
}
