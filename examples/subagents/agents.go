package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider"
)

var text = provider.NewTopic[string]("text")

// Lead has a sub-agent research each subject, all at once, and then sums up.
func Lead(ctx workflow.Context, subjects []string) error {
	var researchers []workflow.Future
	for _, subject := range subjects {
		options := workflow.ChildWorkflowOptions{WorkflowID: subject, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 2}}
		// ShareStream is all that makes a child a sub-agent.
		child := provider.ShareStream(workflow.WithChildOptions(ctx, options))
		researchers = append(researchers, workflow.ExecuteChildWorkflow(child, Research, subject))
	}
	answered := 0
	for _, researcher := range researchers {
		if researcher.Get(ctx, nil) == nil {
			answered++
		}
	}
	return text.Publish(ctx, fmt.Sprintf("%d of %d subjects are covered.", answered, len(subjects)))
}

// Research is written as if the stream were its own. Its first run on the tides fails, and every run on the weather.
func Research(ctx workflow.Context, subject string) error {
	if err := text.Publish(ctx, "Searching. "); err != nil {
		return err
	}
	if subject == "weather" {
		return errors.New("there is no source")
	}
	if err := workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), Model, subject).Get(ctx, nil); err != nil {
		return err
	}
	if subject == "tides" && workflow.GetInfo(ctx).Attempt == 1 {
		return errors.New("the answer cites nothing")
	}
	return nil
}

// Model stands in for a model that streams its answer.
func Model(ctx context.Context, subject string) error {
	p, err := text.Producer(ctx)
	if err != nil {
		return err
	}
	for word := range strings.SplitAfterSeq("Much is known of the "+subject+".", " ") {
		if err := p.Send(ctx, word); err != nil {
			return err
		}
	}
	return nil
}
