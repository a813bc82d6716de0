package historytest

import (
	"errors"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider"
)

// outcomes reads an activity that fails in a selector beside its future, and then one that is retried through Values.
func outcomes(ctx workflow.Context) error {
	reader, selector, ended := tokens.Reader(ctx), workflow.NewSelector(ctx), false
	once := workflow.ActivityOptions{StartToCloseTimeout: patience, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1}, WaitForCancellation: true}
	reader.AddToSelector(ctx, selector, func(record provider.Record[string], err error) { noteRecord(ctx, record, err) })
	selector.AddFuture(workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, once), generate), func(workflow.Future) { ended = true })
	for !ended {
		selector.Select(ctx)
	}
	note(ctx, "the activity has ended")

	retried := generating(ctx)
	for value, err := range reader.Values(ctx) {
		note(ctx, "%q, taken back: %t", value, errors.As(err, new(*provider.SupersededError)))
		if value == "lo" {
			break
		}
	}
	// A result that arrived during the closing task would have that task run again.
	return retried.Get(ctx, nil)
}
