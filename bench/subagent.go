package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/provider"
)

const (
	// sharing has children that share their parent's stream. Those of plain Streambed each own one.
	sharing = ours + "-subagent"
	// elsewhere has a workflow that reads a standalone stream, where that of plain Streambed reads its own.
	elsewhere = ours + "-other-stream"

	callsPerChild unit = "calls/child"
)

// subAgentWorkloads time a workflow's use of another stream beside the same use of its own.
var subAgentWorkloads = []workload{
	{name: "child-task", entrants: atSizes([]string{ours, sharing}, 1, 32), temporal: true, run: childTasks},
	{name: "child-fanout", entrants: atSizes([]string{ours, sharing}, 100, 1000), temporal: true, once: true, run: childFanout},
	{name: "reader-turns", entrants: entrants(ours, elsewhere), temporal: true, once: true, run: readerTurns},
}

func (t *trial) hostOurs(adjust ...func(*client.Options)) (*host, error) {
	store, err := t.openStore()
	if err != nil {
		return nil, err
	}
	return t.host(store, adjust...)
}

// family returns a workflow that starts the trial's number of children and waits for them. Their ids are numbers.
func (t *trial) family(child func(workflow.Context) error) func(workflow.Context) error {
	return func(ctx workflow.Context) (err error) {
		if workflow.GetInfo(ctx).ParentWorkflowExecution != nil {
			return child(ctx)
		}
		if t.System == sharing {
			ctx = provider.ShareStream(ctx)
		}
		children := make([]workflow.Future, t.Size)
		for i := range children {
			children[i] = workflow.ExecuteChildWorkflow(workflow.WithWorkflowID(ctx, strconv.Itoa(i)), workflowName)
		}
		for _, child := range children {
			err = errors.Join(err, child.Get(ctx, nil))
		}
		return err
	}
}

// checkChildren checks that each child has published these events, wherever it does.
func (h *host) checkChildren(want []event) error {
	streams, got := []string{workflowID}, map[string][]event{}
	for i := 0; i < h.Size && h.System != sharing; i++ {
		streams = append(streams, strconv.Itoa(i))
	}
	for _, id := range streams {
		for record, err := range h.streams.Workflow(id).Snapshot(h.ctx, streambed.Beginning()) {
			var e event
			if err == nil {
				err = record.Value.Get(&e)
			}
			if err != nil {
				return err
			}
			author := cmp.Or(record.Workflow(), id)
			got[author] = append(got[author], e)
		}
	}
	for i := range h.Size {
		if published := got[strconv.Itoa(i)]; !slices.Equal(published, want) {
			return fmt.Errorf("child %d has %d events, which are not the %d that it published", i, len(published), len(want))
		}
	}
	return nil
}

// childTasks is task-overhead for children that all take updates at once.
func childTasks(t *trial) error {
	h, err := t.hostOurs()
	if err != nil {
		return err
	}
	tasksEach := max(t.Settings.scaled(tasks)/t.Size, 3)
	events, started := t.events()[:tasksEach*publishesPerTask], make(chan struct{}, t.Size)
	err = h.serve(t.family(func(ctx workflow.Context) error {
		if err := workflow.SetUpdateHandler(ctx, "step", publishNext(events)); err != nil {
			return err
		}
		flow.Nudge(started)
		return forever(ctx)
	}))
	if err == nil {
		_, err = h.start(workflowID)
	}
	for i := 0; i < t.Size && err == nil; i++ {
		select {
		case <-started:
		case <-t.ctx.Done():
			err = t.ctx.Err()
		}
	}
	if err != nil {
		return err
	}
	times := make([]time.Duration, t.Size*tasksEach)
	took, err := t.timed(func() error {
		err := each(len(times), t.Size, func(i int) error {
			start := time.Now()
			defer func() { times[i] = time.Since(start) }()
			return h.step(strconv.Itoa(i % t.Size))
		})
		// This waits for the commits that are still under way.
		return errors.Join(err, h.settle())
	})
	t.reportTime("", percentile(times, 50))
	t.reportRate("/rate", len(times)*publishesPerTask, took)
	return errors.Join(err, h.checkChildren(events))
}

func (h *host) step(id string) error {
	handle, err := h.UpdateWorkflow(h.ctx, client.UpdateWorkflowOptions{WorkflowID: id, UpdateName: "step", WaitForStage: client.WorkflowUpdateStageCompleted})
	if err != nil {
		return err
	}
	return handle.Get(h.ctx, nil)
}

func (h *host) settle() error {
	_, err := h.streams.Workflow(workflowID).Describe(h.ctx)
	return err
}

// childFanout times a parent whose children each publish in their one task, and counts the calls to Temporal, the SDK's own too.
func childFanout(t *trial) error {
	var calls atomic.Int64
	h, err := t.hostOurs(countCalls(&calls))
	if err != nil {
		return err
	}
	events := t.events()[:shortTokens]
	if err := h.serve(t.family(func(ctx workflow.Context) error { return publishNext(events)(ctx) })); err != nil {
		return err
	}
	took, err := t.timed(func() error {
		run, err := h.start(workflowID)
		if err != nil {
			return err
		}
		return errors.Join(run.Get(t.ctx, nil), h.settle())
	})
	t.report("", float64(t.Size)/took.Seconds(), workflowsPerSecond)
	t.report("/temporal", float64(calls.Load())/float64(t.Size), callsPerChild)
	return errors.Join(err, h.checkChildren(events))
}

// readerTurns appends each event once workflow code has the last, so that each takes a wake and a task. It then sends a backlog.
func readerTurns(t *trial) error {
	h, err := t.hostOurs()
	if err != nil {
		return err
	}
	turns, backlog := t.Settings.scaled(200), t.Settings.scaled(1_000_000)
	events, read, inbox := t.events(), make(chan struct{}, 1), streambed.Name{ID: "inbox"}
	err = h.serve(func(ctx workflow.Context) error {
		var r *provider.Reader[event]
		if t.System == elsewhere {
			r = eventTopic.ReaderOn(ctx, inbox)
		} else {
			r = eventTopic.Reader(ctx)
		}
		r.Pace(0)
		for i := range turns + backlog {
			if record, err := r.Next(ctx); err != nil || record.Value != events[i%len(events)] {
				return errors.Join(err, fmt.Errorf("event %d is %+v", i, record.Value))
			}
			flow.Nudge(read)
		}
		return nil
	})
	stream := h.streams.Workflow(workflowID)
	if t.System == elsewhere {
		stream = h.streams.Stream(inbox)
		err = errors.Join(err, stream.Create(t.ctx, streambed.Policy{}))
	}
	run, startErr := h.start(workflowID)
	p, openErr := eventTopic.ProducerOn(t.ctx, stream, streambed.ProducerOptions{})
	if err := errors.Join(err, startErr, openErr); err != nil {
		return err
	}
	times := make([]time.Duration, turns)
	for i := range times {
		start := time.Now()
		if _, err := p.Append(t.ctx, events[i%len(events)]); err != nil {
			return err
		}
		select {
		case <-read:
		case <-t.ctx.Done():
			return t.ctx.Err()
		}
		times[i] = time.Since(start)
	}
	t.reportTime("", percentile(times, 50))
	took, err := t.timed(func() (err error) {
		for i := turns; i < turns+backlog && err == nil; i++ {
			err = p.Send(t.ctx, events[i%len(events)])
		}
		if err := errors.Join(err, p.Flush(t.ctx)); err != nil {
			return err
		}
		return run.Get(t.ctx, nil)
	})
	t.reportRate("/backlog", backlog, took)
	return err
}
