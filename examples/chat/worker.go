package main

import (
	"context"
	"encoding/json"
	"os"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
)

const taskQueue, workflowID = "chat", "chat-42"

// A workerConfig is all that a worker process is told.
type workerConfig struct {
	Address, Namespace string
	Dir                string
	// After is the cursor of the last record that the parent has handled.
	After streambed.Cursor
}

// An event is a record on its way to the parent.
type event struct {
	Cursor   streambed.Cursor
	Kind     streambed.Kind
	Topic    string
	Producer string
	Attempt  int64
	Outcome  streambed.Outcome
	Text     string
}

// runWorker is the worker process. It is also the reader, since one process holds
// a store's directory, and relays records as a web server would to a browser.
func runWorker(ctx context.Context, config workerConfig) error {
	streams, err := provider.Open(config.Dir)
	if err != nil {
		return err
	}
	defer func() { _ = streams.Close() }()

	server := devserver.Server{Address: config.Address, Namespace: config.Namespace}
	c, err := client.DialContext(ctx, server.ClientOptions(streams))
	if err != nil {
		return err
	}
	defer c.Close()

	// The worker inherits the plugin. Its options only make recovery quick to watch.
	w := worker.New(c, taskQueue, worker.Options{
		StickyScheduleToStartTimeout: time.Second,
		MaxHeartbeatThrottleInterval: 250 * time.Millisecond,
	})
	w.RegisterWorkflow(Chat)
	w.RegisterActivity(Generate)
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()

	parent := json.NewEncoder(os.Stdout)
	// The loop ends after the last record, once the workflow has closed.
	for record, err := range streams.Workflow(workflowID).Subscribe(ctx, streambed.After(config.After)) {
		if err != nil {
			return err
		}
		e := event{Cursor: record.Cursor, Kind: record.Kind, Topic: record.Topic, Producer: record.Producer, Attempt: record.Attempt, Outcome: record.Outcome}
		if record.Kind == streambed.Data {
			if err := record.Value.Get(&e.Text); err != nil {
				return err
			}
		}
		if err := parent.Encode(e); err != nil {
			return err
		}
	}
	return nil
}
