package provider_test

import (
	"bytes"
	"context"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

func ExampleWatch() {
	// Its result is all but the first word of its activity.
	trim := func(ctx workflow.Context) (kept []string, _ error) {
		log, err := provider.Watch(ctx)
		if err != nil {
			return nil, err
		}
		if err := workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), Speak).Get(ctx, nil); err != nil {
			return nil, err
		}
		if err := log.Truncate(ctx, log.BaseOffset()+1); err != nil {
			return nil, err
		}
		for word, err := range Words.Snapshot(ctx, log, 0) {
			if err != nil {
				return nil, err
			}
			kept = append(kept, word.Value)
		}
		return kept, nil
	}

	ctx := context.Background()
	_, c, stop := startWorker(trim, Speak) // as in the package's example
	defer stop()
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "example"}, trim)
	must(err)
	var kept []string
	must(run.Get(ctx, &kept))
	fmt.Println(kept)
	// Output: [world]
}

func ExampleResume() {
	// Each run reads one word.
	var echo func(ctx workflow.Context) error
	echo = func(ctx workflow.Context) error {
		word, err := Words.Reader(ctx, provider.Resume()).Next(ctx)
		if err != nil || word.Kind == streambed.Finish {
			return err
		}
		if err := Status.Publish(ctx, "heard "+word.Value); err != nil {
			return err
		}
		return workflow.NewContinueAsNewError(ctx, echo)
	}

	ctx := context.Background()
	streams, c, stop := startWorker(echo) // as in the package's example
	defer stop()
	p, err := Words.ProducerOn(ctx, streams.Workflow("echo"), streambed.ProducerOptions{})
	must(err)
	_, err = p.Append(ctx, "one", "two")
	must(err)
	must(p.Finish(ctx))
	_, err = c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: "echo", TaskQueue: "example"}, echo)
	must(err)

	for status, err := range Status.Subscribe(ctx, streams.Workflow("echo")) {
		must(err)
		fmt.Println(status.Offset, status.Value)
	}
	// Output:
	// 3 heard one
	// 4 heard two
}

func ExampleFromExport() {
	ctx := context.Background()
	streams, c, stop := startWorker(Listen, Speak) // as in the package's example
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "example"}, Listen)
	must(err)
	must(run.Get(ctx, nil))

	// Keep these two with your tests.
	var history historypb.History
	var export bytes.Buffer
	for events := c.GetWorkflowHistory(ctx, run.GetID(), run.GetRunID(), false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		must(err)
		history.Events = append(history.Events, event)
	}
	must(streams.Export(ctx, &export, &history))
	stop()

	plugin, err := provider.FromExport(&export)
	must(err)
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{plugin}})
	must(err)
	replayer.RegisterWorkflow(Listen)
	fmt.Println(replayer.ReplayWorkflowHistory(silent, &history))
	// Output: <nil>
}
