package main

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// A topic is declared once and carries its type.
var (
	Tokens    = provider.NewTopic[string]("tokens")
	Decisions = provider.NewTopic[string]("decisions")
)

// Generate is the activity. It streams a model's reply, none of which enters History.
func Generate(ctx context.Context, prompt string) error {
	tokens, err := Tokens.Producer(ctx)
	if err != nil {
		return err
	}
	for token, err := range askModel(ctx, prompt) {
		if err != nil {
			return err
		}
		// Send does not wait for the disk. Finish does.
		if err := tokens.Send(ctx, token); err != nil {
			return err
		}
		activity.RecordHeartbeat(ctx)
	}
	return tokens.Finish(ctx)
}

// Chat is the workflow. It reviews the reply as it is written, and returns how many words it read.
func Chat(ctx workflow.Context, prompt string) (int, error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: time.Hour,
		HeartbeatTimeout:    2 * time.Second, // This is how Temporal notices a dead worker.
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond, MaximumAttempts: 5},
	})
	reply := workflow.ExecuteActivity(ctx, Generate, prompt)

	// A replay reads the same tokens at the same points, so this count survives a crash.
	words := 0
	var last provider.Record[string]
	for token, err := range Tokens.Reader(ctx).Until(ctx, reply) {
		if words > 0 && token.Supersedes(last) {
			// The activity was retried, and a model never says the same thing twice.
			err = Decisions.Publish(ctx, fmt.Sprintf("discard the draft, at word %d", words))
			words = 0
		} else if err == nil && token.Kind == streambed.Data {
			last = token
			if words++; endsParagraph(token.Value) {
				err = Decisions.Publish(ctx, fmt.Sprintf("fine up to word %d, go on", words))
			}
		}
		if err != nil {
			return 0, err
		}
	}
	if err := reply.Get(ctx, nil); err != nil {
		return 0, err
	}
	return words, Decisions.Publish(ctx, fmt.Sprintf("accept the reply, at word %d", words))
}
