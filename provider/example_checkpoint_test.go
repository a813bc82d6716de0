package provider_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

func ExampleCheckpoint() {
	rows := provider.NewTopic[int]("rows")
	// The first attempt has a checkpoint at row 3, and fails at row 5.
	importRows := func(ctx context.Context) error {
		next := 0
		if activity.HasHeartbeatDetails(ctx) {
			if err := activity.GetHeartbeatDetails(ctx, &next); err != nil {
				return err
			}
		}
		p, err := rows.Producer(ctx)
		if err != nil {
			return err
		}
		for ; next < 6; next++ {
			if next == 5 && activity.GetInfo(ctx).Attempt == 1 {
				return errors.New("the source hung up")
			}
			if err := p.Send(ctx, next); err != nil {
				return err
			}
			if done := next + 1; done%3 == 0 {
				if err := provider.Checkpoint(ctx, done); err != nil {
					return err
				}
			}
		}
		return nil
	}
	job := func(ctx workflow.Context) error {
		return workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), importRows).Get(ctx, nil)
	}

	ctx := context.Background()
	streams, c, stop := startWorker(job, importRows) // as in the package's example
	defer stop()
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "example"}, job)
	must(err)

	var kept []provider.Record[int]
	for row, err := range rows.Subscribe(ctx, streams.Workflow(run.GetID())) {
		must(err)
		switch row.Kind {
		case streambed.Data:
			kept = append(kept, row)
		case streambed.Superseded:
			kept = slices.DeleteFunc(kept, row.Supersedes)
		}
	}
	for _, row := range kept {
		fmt.Println("row", row.Value, "by attempt", row.Attempt)
	}
	// Output:
	// row 0 by attempt 1
	// row 1 by attempt 1
	// row 2 by attempt 1
	// row 3 by attempt 2
	// row 4 by attempt 2
	// row 5 by attempt 2
}
