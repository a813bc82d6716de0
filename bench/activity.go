package main

import (
	"context"
	"fmt"
	"iter"
	"time"

	"go.temporal.io/sdk/workflow"
)

// activityWorkloads send typed values from an activity to a subscriber outside the workflow.
var activityWorkloads = []workload{
	{name: "tail-latency", entrants: entrants(ours, signals, bareLog), temporal: true, run: tailLatency, targets: []target{{against: signals, bound: 1.0 / 30}}},
	{name: "activity-throughput", entrants: entrants(ours, signals, bareLog), temporal: true, run: activityThroughput, targets: []target{{against: signals, bound: 10}}},
}

// A relay carries events from an activity to a subscriber.
type relay interface {
	// workflow runs the activity and stays open.
	workflow(workflow.Context) error
	// publisher is called in the activity. Every relay has at most batch events unacknowledged.
	publisher(ctx context.Context, batch int) (send func(event) error, err error)
	subscribe() iter.Seq2[event, error]
}

type streambedRelay struct{ *host }

func (streambedRelay) workflow(ctx workflow.Context) error {
	if err := startActivity(ctx).Get(ctx, nil); err != nil {
		return err
	}
	return forever(ctx)
}

func (streambedRelay) publisher(ctx context.Context, batch int) (func(event) error, error) {
	p, err := eventTopic.Producer(ctx)
	send := func(e event) error { return p.Send(ctx, e) }
	return windowed(batch, send, func() error { return p.Flush(ctx) }), err
}

func (r streambedRelay) subscribe() iter.Seq2[event, error] { return r.subscribeTo(workflowID) }

func (r streambedRelay) subscribeTo(id string) iter.Seq2[event, error] {
	return func(yield func(event, error) bool) {
		for record, err := range eventTopic.Subscribe(r.ctx, r.streams.Workflow(id)) {
			if !yield(record.Value, err) {
				return
			}
		}
	}
}

// tokensPerSecond is about the pace of a model.
const tokensPerSecond = 40

// paced returns how many records make a trial at that pace, and a function that waits for each one's turn.
func (t *trial) paced() (count int, wait func()) {
	ticks := time.Tick(time.Second / tokensPerSecond)
	return max(int(t.Settings.Duration.Seconds()*tokensPerSecond), 1), func() { <-ticks }
}

func tailLatency(t *trial) error {
	if start := otherChats[t.System]; start != nil {
		return tailOfOneChat(t, start)
	}
	count, wait := t.paced()
	var latencies []time.Duration
	_, err := carry(t, count, 1, func(e *event) {
		wait()
		e.Sent = time.Now().UnixNano()
	}, func(e *event) { latencies = append(latencies, time.Since(time.Unix(0, e.Sent))) })
	if err == nil {
		t.reportLatencies(latencies)
	}
	return err
}

func activityThroughput(t *trial) error {
	count := 2_000_000
	if t.System == signals {
		// Twice this would pass the server's limit on the size of a History.
		count = 60_000
	}
	count = t.Settings.scaled(count)
	took, err := carry(t, count, window, func(*event) {}, func(*event) {})
	t.reportRate("", count, took)
	return err
}

// carry returns the time from the activity's first send to the arrival of its last event. It checks each one.
func carry(t *trial, count, batch int, sending, arrived func(*event)) (time.Duration, error) {
	h, err := t.hostSystem()
	if err != nil {
		return 0, err
	}
	var r relay = streambedRelay{h}
	switch t.System {
	case signals:
		r = signalsRelay{h}
	case bareLog:
		log, err := t.openGroupCommit()
		if err != nil {
			return 0, err
		}
		r = bareRelay{streambedRelay{h}, log, make(chan [][]byte, peerInbox)}
	}
	events, opened := t.events(), make(chan struct{})
	err = h.serve(r.workflow, func(ctx context.Context) error {
		send, err := r.publisher(ctx, batch)
		close(opened)
		for i := 0; i < count && err == nil; i++ {
			e := events[i%len(events)]
			sending(&e)
			err = send(e)
		}
		return err
	})
	if err == nil {
		_, err = h.start(workflowID)
	}
	if err != nil {
		return 0, err
	}
	select {
	case <-opened:
	case <-t.ctx.Done():
	}
	return t.timed(func() error {
		i := 0
		for e, err := range r.subscribe() {
			if err != nil {
				return err
			}
			arrived(&e)
			if e.Sent = 0; e != events[i%len(events)] {
				return fmt.Errorf("event %d is %+v", i, e)
			}
			if i++; i == count {
				return nil
			}
		}
		return fmt.Errorf("the stream ended after %d of %d events", i, count)
	})
}
