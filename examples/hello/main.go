// Hello is the README's program. Start `temporal server start-dev` first.
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

var Tokens = provider.NewTopic[string]("tokens")

func Model(ctx context.Context) error { // an activity that streams its output
	tokens := must(Tokens.Producer(ctx))
	return errors.Join(tokens.Send(ctx, "Hello"), tokens.Send(ctx, ", world"))
}

func Chat(ctx workflow.Context) error {
	return workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), Model).Get(ctx, nil)
}

func main() {
	streams := must(provider.Open("./streams"))
	c := must(client.Dial(client.Options{Plugins: []client.Plugin{streams}}))
	w := worker.New(c, "hello", worker.Options{})
	w.RegisterWorkflow(Chat)
	w.RegisterActivity(Model)
	must(w, w.Start())

	ctx, reply := context.Background(), ""
	run := must(c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "hello"}, Chat))
	for token, err := range Tokens.Subscribe(ctx, streams.Workflow(run.GetID())) { // ends with the workflow
		if must(token, err).Kind == streambed.Superseded {
			reply = "" // the activity was retried, so drop the failed attempt's text
		}
		reply += token.Value
		fmt.Println(reply)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
