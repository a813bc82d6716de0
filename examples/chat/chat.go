package main

import (
	"cmp"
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

// Generate is the activity. It streams a model's reply, none of which enters
// History, and returns the number of the attempt that succeeded.
func Generate(ctx context.Context, prompt string) (int64, error) {
	tokens, err := Tokens.Producer(ctx)
	if err != nil {
		return 0, err
	}
	for token, err := range askModel(ctx, prompt) {
		if err != nil {
			return 0, err
		}
		// Send does not wait for the disk. Finish does.
		if err := tokens.Send(ctx, token); err != nil {
			return 0, err
		}
		activity.RecordHeartbeat(ctx)
	}
	return int64(activity.GetInfo(ctx).Attempt), tokens.Finish(ctx)
}

// Chat is the workflow. It reviews the reply as it is written, and returns how many words it read.
func Chat(ctx workflow.Context, prompt string) (int, error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: time.Hour,
		HeartbeatTimeout:    2 * time.Second, // This is how Temporal notices a dead worker.
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond, MaximumAttempts: 5},
	})
	reply := workflow.ExecuteActivity(ctx, Generate, prompt)

	// An activity that gives up writes no Finish, so its failure must end the read.
	reading, stop := workflow.WithCancel(ctx)
	var failure error
	workflow.Go(ctx, func(ctx workflow.Context) {
		if failure = reply.Get(ctx, nil); failure != nil {
			stop()
		}
	})

	// A replay reads the same tokens at the same points, so this count survives a crash.
	tokens, words := Tokens.Reader(ctx), 0
	for {
		token, err := tokens.Next(reading)
		if err != nil {
			return 0, cmp.Or(failure, err)
		}
		switch token.Kind {
		case streambed.Data:
			if words++; endsParagraph(token.Value) {
				err = Decisions.Publish(ctx, fmt.Sprintf("fine up to word %d, go on", words))
			}
		case streambed.Superseded:
			// The activity was retried, and a model never says the same thing twice.
			err = Decisions.Publish(ctx, fmt.Sprintf("discard the draft, at word %d", words))
			words = 0
		case streambed.Finish:
			// A worker can die even now, before its result is in. Then a retry follows.
			var winner int64
			if err = reply.Get(ctx, &winner); err == nil && winner == token.Attempt {
				return words, Decisions.Publish(ctx, fmt.Sprintf("accept the reply, at word %d", words))
			}
		}
		if err != nil {
			return 0, err
		}
	}
}
