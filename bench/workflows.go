package main

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/workflow"
)

// unused has the plugin, and uses no stream.
const unused = ours + "-unused"

// workflowWorkloads time whole workflows, and workflow code that reads.
var workflowWorkloads = []workload{
	{name: "workflows", entrants: atSizes([]string{ours, unused, "none"}, 1, 16), temporal: true, run: shortWorkflows},
	{name: "workflow-read", entrants: atSizes([]string{ours}, 1000, 1_000_000), temporal: true, once: true, run: readFlatOut},
	{name: "workflow-turns", entrants: tenfold(50), temporal: true, once: true, run: readInTurns},
}

const shortTokens = 10

// shortWorkflows runs so many workflows at a time, each of one activity. With Streambed, the activity
// sends a few tokens, the workflow publishes one, and a subscriber follows them to the stream's close.
func shortWorkflows(t *trial) error {
	h, err := t.hostSystem()
	if err != nil {
		return err
	}
	events := t.events()[:shortTokens+1]
	err = h.serve(func(ctx workflow.Context) error {
		if err := startActivity(ctx).Get(ctx, nil); err != nil || t.System != ours {
			return err
		}
		return eventTopic.Publish(ctx, events[shortTokens])
	}, func(ctx context.Context) error {
		if t.System != ours {
			return nil
		}
		return sendEvents(ctx, events, shortTokens)
	})
	if err != nil {
		return err
	}
	var started atomic.Int64
	runOne := func() error {
		id := strconv.FormatInt(started.Add(1), 10)
		run, err := h.start(id)
		if err == nil && t.System == ours {
			err = requireEvents(streambedRelay{h}, id, events)
		}
		if err != nil {
			return err
		}
		return run.Get(t.ctx, nil)
	}
	// The first waits for the server to load the task queue.
	if err := runOne(); err != nil {
		return err
	}
	deadline := time.Now().Add(t.Settings.Duration)
	took, err := t.timed(func() error {
		return each(t.Size, t.Size, func(int) (err error) {
			for err == nil && time.Now().Before(deadline) {
				err = runOne()
			}
			return err
		})
	})
	t.report("", float64(started.Load()-1)/took.Seconds(), workflowsPerSecond)
	return err
}

func requireEvents(r streambedRelay, id string, want []event) error {
	got := 0
	for e, err := range r.subscribeTo(id) {
		if err != nil {
			return err
		}
		if got == len(want) || e != want[got] {
			return fmt.Errorf("event %d of workflow %s is %+v", got, id, e)
		}
		got++
	}
	if got < len(want) {
		return fmt.Errorf("workflow %s has %d of %d events", id, got, len(want))
	}
	return nil
}

// sendEvents is an activity that goes round the events, flat out.
func sendEvents(ctx context.Context, events []event, count int) error {
	p, err := eventTopic.Producer(ctx)
	for i := 0; i < count && err == nil; i++ {
		err = p.Send(ctx, events[i%len(events)])
	}
	return err
}

// readFlatOut times a workflow that reads all that its activity sends, from the activity's start to the result.
func readFlatOut(t *trial) error {
	events := t.events()
	send := func(ctx context.Context) error { return sendEvents(ctx, events, t.Size) }
	return t.readAndReplay(events, nil, send, func(took time.Duration) { t.reportTime("", took) })
}

// readInTurns has an activity append each event once workflow code has the last, so that each takes a wake and a task.
func readInTurns(t *trial) error {
	events, read := t.events(), make(chan struct{}, 1)
	var turns []time.Duration
	return t.readAndReplay(events, read, func(ctx context.Context) error {
		p, err := eventTopic.Producer(ctx)
		for i := 0; i < t.Size && err == nil; i++ {
			start := time.Now()
			if _, err = p.Append(ctx, events[i]); err == nil {
				select {
				case <-read:
				case <-ctx.Done():
				}
			}
			turns = append(turns, time.Since(start))
		}
		return err
	}, func(time.Duration) { t.reportTime("", percentile(turns, 50)) })
}

// readAndReplay runs a workflow that reads its activity's events, has that reported, and then times its replay.
func (t *trial) readAndReplay(events []event, read chan<- struct{}, activity func(context.Context) error, report func(took time.Duration)) error {
	h, err := t.hostSystem()
	if err != nil {
		return err
	}
	var right int
	var began time.Time
	err = h.serve(reader(events, &right, read), func(ctx context.Context) error {
		began = time.Now()
		return activity(ctx)
	})
	if err != nil {
		return err
	}
	run, err := h.start(workflowID)
	if err == nil {
		_, err = t.timed(func() error { return run.Get(t.ctx, nil) })
	}
	if err == nil && right != t.Size {
		err = fmt.Errorf("the workflow read %d of %d events", right, t.Size)
	}
	if err != nil {
		return err
	}
	report(time.Since(began))
	history, err := h.history()
	if err != nil {
		return err
	}
	t.report("/history", float64(len(history.GetEvents())), eventsPerRun)
	return t.timeReplay("/replay", h.streams.Store(), history)
}
