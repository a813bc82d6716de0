package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// A Chunk is part of a model's reply: some text, or a call of the tool.
type Chunk struct {
	Text  string `json:"text,omitempty"`
	Count string `json:"count,omitempty"`
}

var (
	inbox   = provider.NewTopic[string]("inbox")
	chunks  = provider.NewTopic[Chunk]("chunks")
	answers = provider.NewTopic[string]("answers")
)

// Model stands in for a model whose connection breaks during its first try at each reply.
func Model(ctx context.Context, prompt string) error {
	p, err := chunks.Producer(ctx)
	if err != nil {
		return err
	}
	if activity.GetInfo(ctx).Attempt == 1 {
		return errors.Join(p.Send(ctx, Chunk{Text: "Let me"}), errors.New("the model hung up"))
	}
	for _, chunk := range []Chunk{{Text: fmt.Sprintf("%q has ", prompt)}, {Count: prompt}, {Text: " words."}} {
		if err := p.Send(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

// Count is the tool.
func Count(_ context.Context, text string) (int, error) { return len(strings.Fields(text)), nil }

// Agent answers one message of its inbox in each run, until the user has finished.
func Agent(ctx workflow.Context) error {
	// The stream goes on through continue-as-new, and so does a reader.
	message, err := inbox.Reader(ctx).Next(ctx)
	if err != nil || message.Kind == streambed.Finish {
		return err
	}
	if message.Kind == streambed.Data {
		if err := answer(workflow.WithStartToCloseTimeout(ctx, time.Minute), message.Value); err != nil {
			return err
		}
	}
	return workflow.NewContinueAsNewError(ctx, Agent)
}

func answer(ctx workflow.Context, prompt string) error {
	reply, err := ask(ctx, prompt)
	if err != nil {
		return err
	}
	// Tools run once the reply is whole, since a retry can take back a call.
	var text strings.Builder
	for _, chunk := range reply {
		if text.WriteString(chunk.Value.Text); chunk.Value.Count != "" {
			var count int
			if err := workflow.ExecuteActivity(ctx, Count, chunk.Value.Count).Get(ctx, &count); err != nil {
				return err
			}
			fmt.Fprint(&text, count)
		}
	}
	return answers.Publish(ctx, text.String())
}

// ask returns the chunks of the attempt that succeeded.
func ask(ctx workflow.Context, prompt string) (reply []provider.Record[Chunk], _ error) {
	model := workflow.ExecuteActivity(ctx, Model, prompt)
	reader := chunks.Reader(ctx, streambed.End())
	defer reader.Close()
	for chunk, err := range reader.Until(ctx, model) {
		switch {
		case err != nil:
			return nil, err
		case chunk.Kind == streambed.Superseded:
			reply = slices.DeleteFunc(reply, chunk.Supersedes)
		case chunk.Kind == streambed.Data:
			reply = append(reply, chunk)
		}
	}
	return reply, model.Get(ctx, nil)
}
