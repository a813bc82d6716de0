package main

import (
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

const burstNotifications, burstListeners, burstChannel = 10_000, 100, "burst"

// notifyBurst counts the History events that a burst costs each workflow that listens.
//
// With signals a workflow costs the same however many others there are, so that system
// runs one in place of a million signals. Alone, it folds as many into each task as it ever would.
var notifyBurst = workload{
	name: "notify-burst", entrants: entrants(ours, signals), temporal: true, once: true, targets: []target{{against: signals, bound: 1.0 / 50}},
	run: func(t *trial) error {
		h, err := t.hostSystem()
		if err != nil {
			return err
		}
		last := int64(t.Settings.scaled(burstNotifications))
		listeners, listener, notify := burstListeners, channelListener, h.notifyChannel
		if h.streams == nil {
			listeners, listener = 1, signalListener
			notify = func(counter int64) error { return h.SignalWorkflow(t.ctx, "0", "", burstChannel, counter) }
		}
		runs := make([]client.WorkflowRun, listeners)
		err = errors.Join(h.serve(func(ctx workflow.Context) error { return listener(ctx, last) }), each(listeners, 8, func(i int) (err error) {
			runs[i], err = h.start(strconv.Itoa(i))
			return err
		}))
		if err == nil && h.streams != nil {
			err = h.awaitListeners(listeners)
		}
		if err != nil {
			return err
		}
		var events atomic.Int64
		took, err := t.timed(func() (err error) {
			for counter := int64(1); counter <= last && err == nil; counter++ {
				err = notify(counter)
			}
			if err != nil {
				return err
			}
			return each(listeners, 8, func(i int) error {
				// A run ends only once it has been told the last counter.
				if err := runs[i].Get(t.ctx, nil); err != nil {
					return err
				}
				run, err := h.DescribeWorkflow(t.ctx, strconv.Itoa(i), "")
				if err == nil {
					events.Add(run.RawResponse.GetWorkflowExecutionInfo().GetHistoryLength())
				}
				return err
			})
		})
		if t.report("", float64(events.Load())/float64(listeners), eventsPerRun); h.streams != nil {
			t.reportTime("/time", took)
		}
		return err
	},
}

func (h *host) notifyChannel(counter int64) error {
	listeners, err := h.streams.Channels().Notify(h.ctx, provider.NotifyRequest{Channel: provider.ChannelRef{Name: burstChannel}, Counter: counter})
	if err == nil && listeners != burstListeners {
		err = fmt.Errorf("notification %d had %d listeners", counter, listeners)
	}
	return err
}

func (h *host) awaitListeners(n int) error {
	for {
		d, err := h.streams.Channels().Describe(h.ctx, provider.ChannelRef{Name: burstChannel})
		if len(d.Listeners) == n || (err != nil && !errors.Is(err, streambed.ErrNotFound)) {
			return err
		}
		if err := h.sleep(50 * time.Millisecond); err != nil {
			return err
		}
	}
}

func channelListener(ctx workflow.Context, last int64) error {
	c, err := provider.SubscribeChannel(ctx, burstChannel)
	for n := (provider.Notification{}); err == nil && n.Counter < last; {
		n, err = c.Receive(ctx)
	}
	return err
}

//nolint:unparam // It stands in for channelListener.
func signalListener(ctx workflow.Context, last int64) error {
	for c, counter := workflow.GetSignalChannel(ctx, burstChannel), int64(0); counter < last; {
		c.Receive(ctx, &counter)
	}
	return nil
}
