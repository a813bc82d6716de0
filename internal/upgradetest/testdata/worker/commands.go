package main

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

type app struct {
	namespace string
	streams   *provider.Provider
	client    client.Client
	faults    *faults
}

// do runs a command, whose words are a verb, a workflow's id and one argument.
func (a *app) do(words []string) (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	switch verb, id, arg := words[0], words[1], words[2]; verb {
	case "signal":
		return nil, a.client.SignalWorkflow(ctx, id, "", "input", arg)
	case "append":
		return nil, a.append(ctx, id, arg)
	case "produce":
		toProduce(id) <- arg
		return nil, nil
	case "notify":
		return a.notify(ctx, provider.ChannelRef{Name: id}, arg)
	case "notify-linked":
		return a.notify(ctx, provider.ChannelRef{Name: "own", WorkflowID: id}, arg)
	case "arm":
		a.faults.arm(id, arg)
		return nil, nil
	case "status":
		return a.status(ctx, id, arg)
	case "read":
		return a.read(ctx, id, arg)
	case "replay":
		return a.replay(ctx, id, arg)
	}
	return nil, fmt.Errorf("unknown command %q", words)
}

func (a *app) append(ctx context.Context, id, value string) error {
	producer, err := In.ProducerOn(ctx, a.streams.Workflow(id), streambed.ProducerOptions{})
	if err != nil {
		return err
	}
	_, err = producer.Append(ctx, value)
	return err
}

func (a *app) notify(ctx context.Context, channel provider.ChannelRef, letter string) (int, error) {
	return a.streams.Channels().Notify(ctx, provider.NotifyRequest{Channel: channel, Counter: int64(letter[0]), Position: []byte(letter)})
}

type status struct {
	End     int64
	Stages  int
	Tripped bool
}

// status asks the store alone. To go through the provider would settle the stream's stages.
func (a *app) status(ctx context.Context, id, firstRun string) (status, error) {
	info, err := a.streams.Store().Lookup(ctx, streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: a.namespace, ID: id, Run: firstRun})
	return status{End: info.End, Stages: len(info.Stages), Tripped: a.faults.hasTripped(id)}, err
}

// read returns a stream's values, each after its topic, once the stream has closed.
func (a *app) read(ctx context.Context, id, firstRun string) (values []string, _ error) {
	for record, err := range a.streams.Workflow(id).Run(firstRun).Subscribe(ctx, streambed.Beginning()) {
		if err != nil {
			return nil, err
		}
		if record.Kind != streambed.Data {
			continue
		}
		var value string
		if err := record.Value.Get(&value); err != nil {
			return nil, err
		}
		values = append(values, record.Topic+" "+value)
	}
	return values, nil
}

// replays are what a chain's Histories echo, by where the replayer gets its records.
type replays struct{ Store, Export []string }

func (a *app) replay(ctx context.Context, id, run string) (echoed replays, _ error) {
	for run != "" {
		history := new(historypb.History)
		for events := a.client.GetWorkflowHistory(ctx, id, run, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			if err != nil {
				return echoed, err
			}
			history.Events = append(history.Events, event)
			run = event.GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId()
		}
		if err := replayWith(a.streams, history, &echoed.Store); err != nil {
			return echoed, fmt.Errorf("from the store: %w", err)
		}
		exported, err := a.export(ctx, history)
		if err != nil {
			return echoed, err
		}
		if err := replayWith(exported, history, &echoed.Export); err != nil {
			return echoed, fmt.Errorf("from an export: %w", err)
		}
	}
	return echoed, nil
}

// export returns a plugin with no store. It has no file either where History alone should do.
func (a *app) export(ctx context.Context, history *historypb.History) (worker.Plugin, error) {
	switch history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName() {
	case "Publish", "Recorded", "CatchUp", "Subscribe", "Linked":
		return provider.FromExport(nil, hooks)
	}
	file := new(bytes.Buffer)
	if err := a.streams.Export(ctx, file, history); err != nil {
		return nil, err
	}
	return provider.FromExport(file, hooks)
}

func replayWith(plugin worker.Plugin, history *historypb.History, echoed *[]string) error {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{
		Plugins:                  []worker.Plugin{plugin},
		Interceptors:             []interceptor.WorkerInterceptor{&observer{observe: func(_, echo string) { *echoed = append(*echoed, echo) }}},
		DisableDeadlockDetection: true,
	})
	if err != nil {
		return err
	}
	registerWorkflows(replayer)
	return replayer.ReplayWorkflowHistory(log.NewStructuredLogger(slog.Default()), history)
}
