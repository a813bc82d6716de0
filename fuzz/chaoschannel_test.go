package fuzz

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/provider"
)

const (
	chaosListeners     = 3
	chaosReceivesInRun = 6
)

// chaosChannel returns listener i's linked channel, or with chaosListeners the independent one that they all have.
func chaosChannel(i int) provider.ChannelRef {
	if i == chaosListeners {
		return provider.ChannelRef{Name: "news"}
	}
	return provider.ChannelRef{Name: "news", WorkflowID: fmt.Sprint("chaos-listener-", i)}
}

// chaosCounters has a counter for each kind of channel.
type chaosCounters struct{ Independent, Linked int64 }

// chaosListener listens, through continue-as-new, until it has reached the counters that it is given to end at.
func chaosListener(ctx workflow.Context, at chaosCounters, end *chaosCounters) (_ chaosCounters, err error) {
	selector, ends, received := workflow.NewSelector(ctx), workflow.GetSignalChannel(ctx, "end"), 0
	selector.AddReceive(ends, func(c workflow.ReceiveChannel, _ bool) { c.Receive(ctx, &end) })
	listen := func(c *provider.Channel, counter *int64, floor int64) {
		c.AddToSelector(ctx, selector, func(n provider.Notification, failure error) {
			if received++; failure != nil || n.Counter <= floor || n.Counter < *counter {
				err = fmt.Errorf("counter %d came after %d on %+v: %w", n.Counter, *counter, n.Owner, failure)
			}
			*counter, floor = n.Counter, n.Counter
		})
	}
	independent, _ := provider.SubscribeChannel(ctx, "news")
	linked, _ := provider.LinkedChannel(ctx, "news")
	// A new subscription is handed the latest again. A linked channel never repeats itself.
	listen(independent, &at.Independent, 0)
	listen(linked, &at.Linked, at.Linked)
	for err == nil && (end == nil || at != *end) {
		if received >= chaosReceivesInRun {
			ends.ReceiveAsync(&end)
			return at, workflow.NewContinueAsNewError(ctx, "listener", at, end)
		}
		selector.Select(ctx)
	}
	return at, err
}

// notifyChaos notifies until the worker is killed, and reports each acknowledgement. The last
// worker notifies nothing, which would cover up for a loss, and tells the listeners where to end.
func notifyChaos(ctx context.Context, c client.Client, channels provider.ChannelClient, hook string, last bool) {
	persist := func(f func() error) {
		for f() != nil && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
	}
	latest := func(i int) (counter int64) {
		persist(func() error {
			d, err := channels.Describe(ctx, chaosChannel(i))
			if d.Latest != nil {
				counter = d.Latest.Counter
			}
			return err
		})
		return counter
	}
	persist(func() error {
		_, err := channels.RegisterListener(ctx, provider.RegisterListenerRequest{Channel: chaosChannel(chaosListeners), URL: hook, RequestID: "chaos"})
		return err
	})
	for i := range chaosListeners + 1 {
		go func() {
			counter := latest(i)
			for !last && ctx.Err() == nil {
				counter++
				persist(func() error {
					_, err := channels.Notify(ctx, provider.NotifyRequest{Channel: chaosChannel(i), Counter: counter})
					return err
				})
				fmt.Println("notified", i, counter)
				time.Sleep(20 * time.Millisecond)
			}
			if i < chaosListeners {
				end := chaosCounters{latest(chaosListeners), counter}
				persist(func() error { return c.SignalWorkflow(ctx, chaosChannel(i).WorkflowID, "", "end", end) })
			}
		}()
	}
}

// A chaosAudience is the listeners, as the test sees them: workflows, and a callback.
type chaosAudience struct {
	runs         []client.WorkflowRun
	hook         *httptest.Server
	called       atomic.Int64
	acknowledged [chaosListeners + 1]int64
	ended        [chaosListeners]chaosCounters
}

func startChaosAudience(t *testing.T, c client.Client) *chaosAudience {
	a := new(chaosAudience)
	a.hook = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var n channel.Notification
		if json.NewDecoder(req.Body).Decode(&n) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		a.called.Store(n.Counter)
	}))
	t.Cleanup(a.hook.Close)
	for i := range chaosListeners {
		options := client.StartWorkflowOptions{ID: chaosChannel(i).WorkflowID, TaskQueue: "chaos", WorkflowTaskTimeout: 2 * time.Second}
		run, err := c.ExecuteWorkflow(t.Context(), options, "listener", chaosCounters{}, nil)
		require.NoError(t, err)
		a.runs = append(a.runs, run)
	}
	return a
}

// note reports whether a worker's line is an acknowledgement.
func (a *chaosAudience) note(line string) bool {
	var i int
	var counter int64
	if _, err := fmt.Sscanf(line, "notified %d %d\n", &i, &counter); err != nil {
		return false
	}
	a.acknowledged[i] = counter
	return true
}

// finish waits for every listener to reach the latest counter in the store.
func (a *chaosAudience) finish(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for i, run := range a.runs {
		err = errors.Join(err, run.Get(ctx, &a.ended[i]))
	}
	for ctx.Err() == nil && a.called.Load() != a.ended[0].Independent {
		time.Sleep(10 * time.Millisecond)
	}
	return errors.Join(err, ctx.Err())
}

// check holds where the listeners ended against what was acknowledged. A kill can leave a later one that was not.
func (a *chaosAudience) check(t *testing.T) {
	for i, ended := range a.ended {
		require.Positive(t, a.acknowledged[i])
		require.GreaterOrEqual(t, ended.Linked, a.acknowledged[i])
		require.GreaterOrEqual(t, ended.Independent, a.acknowledged[chaosListeners])
		require.Equal(t, a.called.Load(), ended.Independent)
	}
	t.Logf("acknowledged notifications %v; the listeners ended at %v", a.acknowledged, a.ended)
}
