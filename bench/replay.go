package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/provider"
)

// replay times the replay, in a new process, of a workflow that read all that its activity sent.
var replay = workload{
	name: "replay", entrants: tenfold(100_000), temporal: true, prepare: recordReader, run: replayReader,
	targets: []target{{figure: "@1000000", bound: 10_000}},
}

// reader counts in read the events that are right. If progress is set, it nudges that at each, and is woken as often as it can be.
func reader(events []event, read *int, progress chan<- struct{}) func(workflow.Context) error {
	return func(ctx workflow.Context) error {
		*read = 0
		sent, r := startActivity(ctx), eventTopic.Reader(ctx)
		if progress != nil {
			r.Pace(0)
		}
		for record, err := range r.Until(ctx, sent) {
			if err != nil {
				return err
			}
			if record.Value == events[*read%len(events)] {
				*read++
			}
			flow.Nudge(progress)
		}
		return sent.Get(ctx, nil)
	}
}

func (t *trial) historyFile() string { return filepath.Join(t.Dir, "history") }

func recordReader(t *trial) error {
	h, err := t.hostSystem()
	if err != nil {
		return err
	}
	events := t.events()
	err = h.serve(reader(events, new(int), nil), func(ctx context.Context) error { return sendEvents(ctx, events, t.Size) })
	if err == nil {
		_, err = h.start(workflowID)
	}
	// A long poll of a running workflow also gets the events of wakes, which the server then discards.
	if err == nil {
		err = h.GetWorkflow(t.ctx, workflowID, "").Get(t.ctx, nil)
	}
	if err != nil {
		return err
	}
	history, err := h.history()
	if err != nil {
		return err
	}
	data, err := proto.Marshal(history)
	return errors.Join(err, os.WriteFile(t.historyFile(), data, 0o600))
}

func (h *host) history() (*historypb.History, error) {
	history := new(historypb.History)
	for all := h.GetWorkflowHistory(h.ctx, workflowID, "", false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); all.HasNext(); {
		event, err := all.Next()
		if err != nil {
			return nil, err
		}
		history.Events = append(history.Events, event)
	}
	return history, nil
}

func replayReader(t *trial) error {
	var history historypb.History
	data, readErr := os.ReadFile(t.historyFile())
	store, err := t.openStore()
	if err := errors.Join(err, readErr, proto.Unmarshal(data, &history)); err != nil {
		return err
	}
	return errors.Join(t.timeReplay("", store, &history), t.reportMemory("/memory"))
}

func (t *trial) timeReplay(figure string, store streambed.Store, history *historypb.History) error {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{provider.New(store)}})
	if err != nil {
		return err
	}
	var read int
	replayer.RegisterWorkflowWithOptions(reader(t.events(), &read, nil), workflow.RegisterOptions{Name: workflowName})
	took, err := t.timed(func() error {
		return replayer.ReplayWorkflowHistory(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history)
	})
	if err == nil && read != t.Size {
		err = fmt.Errorf("the replay read %d of %d events", read, t.Size)
	}
	t.reportTime(figure, took)
	return err
}
