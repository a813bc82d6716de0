package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// Each workflow takes "a", "b" and "c" in its own way. It echoes them to Out, and returns the echoes.

var (
	In    = provider.NewTopic[string]("in")
	Out   = provider.NewTopic[string]("out")
	Notes = provider.NewTopic[string]("note")
)

func registerWorkflows(registry interface{ RegisterWorkflow(any) }) {
	for _, w := range []any{
		Publish, Next, SecondStart, Select, Until, CatchUp, Watch, Resume, NoStart, FromEnd, Recorded, Hooked, Closes, Subscribe, Linked,
	} {
		registry.RegisterWorkflow(w)
	}
}

// echoes are the values that a chain has taken, each with the task that took it, as in "a@8".
type echoes []string

func (e *echoes) add(ctx workflow.Context, value string) {
	info := workflow.GetInfo(ctx)
	echo := fmt.Sprintf("%s@%d", value, info.GetCurrentHistoryLength())
	*e = append(*e, echo)
	ctx.Value(observerKey{}).(*observer).observe(info.WorkflowExecution.ID, echo)
	must(Out.Publish(ctx, echo))
}

func (e *echoes) has(value string) bool {
	return slices.ContainsFunc(*e, func(echo string) bool { return strings.HasPrefix(echo, value+"@") })
}

func (e *echoes) readTo(ctx workflow.Context, reader *provider.Reader[string], last string) {
	for !e.has(last) {
		record, err := reader.Next(ctx)
		must(err)
		e.add(ctx, record.Value)
	}
}

// ready tells the test that the run waits for input.
func ready(ctx workflow.Context) { must(Notes.Publish(ctx, "ready")) }

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func Publish(ctx workflow.Context, e echoes) (echoes, error) {
	ready(ctx)
	for !e.has("c") {
		var value string
		workflow.GetSignalChannel(ctx, "input").Receive(ctx, &value)
		e.add(ctx, value)
	}
	return e, nil
}

func Next(ctx workflow.Context, e echoes) (echoes, error) {
	ready(ctx)
	e.readTo(ctx, In.Reader(ctx), "c")
	return e, nil
}

// SecondStart reads through a second reader, whose start the first release ignored and this one would refuse.
func SecondStart(ctx workflow.Context, e echoes) (echoes, error) {
	ready(ctx)
	In.Reader(ctx, streambed.Beginning())
	e.readTo(ctx, In.Reader(ctx, streambed.End()), "c")
	return e, nil
}

func Select(ctx workflow.Context, e echoes) (echoes, error) {
	ready(ctx)
	selector := workflow.NewSelector(ctx)
	selector.AddFuture(workflow.NewTimer(ctx, time.Hour), func(workflow.Future) { e.add(ctx, "timer") })
	In.Reader(ctx).AddToSelector(ctx, selector, func(record provider.Record[string], err error) {
		must(err)
		e.add(ctx, record.Value)
		// A command shows a replay that takes the record in another task.
		workflow.NewTimer(ctx, time.Hour)
	})
	for !e.has("c") {
		selector.Select(ctx)
	}
	return e, nil
}

// Until reads an activity that ends with the old worker, and is retried by the new.
func Until(ctx workflow.Context, e echoes) (echoes, error) {
	ready(ctx)
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: time.Hour, HeartbeatTimeout: 8 * time.Second, RetryPolicy: &temporal.RetryPolicy{BackoffCoefficient: 1},
	})
	producing, retries := workflow.ExecuteActivity(ctx, Produce), 0
	for record, err := range In.Reader(ctx).Until(ctx, producing) {
		must(err)
		if record.Kind == streambed.Superseded {
			retries++
		} else {
			e.add(ctx, record.Value)
		}
	}
	must(Notes.Publish(ctx, fmt.Sprint("superseded ", retries)))
	return e, producing.Get(ctx, nil)
}

var produceQueues sync.Map

func toProduce(workflowID string) chan string {
	queue, _ := produceQueues.LoadOrStore(workflowID, make(chan string, 3))
	return queue.(chan string)
}

// Produce appends what the test gives its process, up to "c".
func Produce(ctx context.Context) error {
	for value := ""; value != "c"; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
			activity.RecordHeartbeat(ctx)
		case value = <-toProduce(activity.GetInfo(ctx).WorkflowExecution.ID):
			producer, err := In.Producer(ctx)
			if err != nil {
				return err
			}
			if _, err := producer.Append(ctx, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// CatchUp ends a recorded Until at each value, so the upgrade can come while that waits to learn the stream's end.
func CatchUp(ctx workflow.Context, e echoes) (echoes, error) {
	ready(ctx)
	reader := In.RecordedReader(ctx)
	for !e.has("c") {
		taken, settable := workflow.NewFuture(ctx)
		for record, err := range reader.Until(ctx, taken) {
			must(err)
			e.add(ctx, record.Value)
			settable.SetValue(nil)
		}
		ready(ctx)
	}
	return e, nil
}

// Watch flushes each echo, so the upgrade can come while a flush waits.
func Watch(ctx workflow.Context, e echoes) (echoes, error) {
	log, err := provider.Watch(ctx)
	must(err)
	ready(ctx)
	for next := int64(0); !e.has("c"); {
		must(workflow.Await(ctx, func() bool { return log.EndOffset() > next }))
		from := next
		next = log.EndOffset()
		taken := len(e)
		for record, err := range In.Snapshot(ctx, log, from) {
			must(err)
			e.add(ctx, record.Value)
		}
		if len(e) == taken {
			continue
		}
		must(log.Flush(ctx))
		var flushed echoes
		for record, err := range Out.Snapshot(ctx, log, 0) {
			must(err)
			flushed = append(flushed, record.Value)
		}
		if !slices.Equal(flushed, e) {
			return nil, fmt.Errorf("after a flush of %q, the log has %q", e, flushed)
		}
	}
	return e, nil
}

// Resume takes one value in each run.
func Resume(ctx workflow.Context, e echoes) (echoes, error) {
	ready(ctx)
	record, err := In.Reader(ctx, provider.Resume()).Next(ctx)
	must(err)
	e.add(ctx, record.Value)
	if record.Value == "c" {
		return e, nil
	}
	return nil, workflow.NewContinueAsNewError(ctx, Resume, e)
}

// NoStart opens a reader where the default is the beginning, and continues as new where it is to resume.
func NoStart(ctx workflow.Context, e echoes) (echoes, error) {
	if e.has("c") {
		must(In.Publish(ctx, "d"))
		e.readTo(ctx, In.Reader(ctx), "d")
		return e, nil
	}
	ready(ctx)
	e.readTo(ctx, In.Reader(ctx), "c")
	return nil, workflow.NewContinueAsNewError(ctx, NoStart, e)
}

// FromEnd is given no "a", so no task has learned where its reader starts.
func FromEnd(ctx workflow.Context, e echoes) (echoes, error) {
	must(In.Publish(ctx, "early"))
	ready(ctx)
	e.readTo(ctx, In.Reader(ctx, streambed.End()), "c")
	return e, nil
}

func Recorded(ctx workflow.Context, e echoes) (echoes, error) {
	ready(ctx)
	e.readTo(ctx, In.RecordedReader(ctx), "c")
	return e, nil
}

// Hooked has one run that ends before the upgrade, and one that ends after.
func Hooked(ctx workflow.Context, e echoes) (echoes, error) {
	reader := In.Reader(ctx, provider.Resume())
	if !e.has("a") {
		e.readTo(ctx, reader, "a")
		return nil, workflow.NewContinueAsNewError(ctx, Hooked, e)
	}
	e.readTo(ctx, reader, "c")
	return e, nil
}

// Closes ends with "b", so the stage that is left unsettled is the one that closes the stream.
func Closes(ctx workflow.Context, e echoes) (echoes, error) {
	ready(ctx)
	e.readTo(ctx, In.Reader(ctx), "b")
	return e, nil
}

func Subscribe(ctx workflow.Context, e echoes) (echoes, error) {
	// The channel has the workflow's id, which a replayer does not know.
	var name string
	must(workflow.SideEffect(ctx, func(ctx workflow.Context) any { return workflow.GetInfo(ctx).WorkflowExecution.ID }).Get(&name))
	channel, err := provider.SubscribeChannel(ctx, name)
	must(err)
	ready(ctx)
	for !e.has("c") {
		n, err := channel.Receive(ctx)
		must(err)
		e.add(ctx, string(n.Position))
	}
	return e, nil
}

// Linked takes one notification in each run.
func Linked(ctx workflow.Context, e echoes) (echoes, error) {
	channel, err := provider.LinkedChannel(ctx, "own")
	must(err)
	ready(ctx)
	n, err := channel.Receive(ctx)
	must(err)
	e.add(ctx, string(n.Position))
	if e.has("c") {
		return e, nil
	}
	return nil, workflow.NewContinueAsNewError(ctx, Linked, e)
}
