package provider_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

var openers = []func(workflow.Context, string) (*provider.Channel, error){provider.SubscribeChannel, provider.LinkedChannel}

// follower iterates over the channel "c" up to a counter, and returns those that it saw.
func follower(ctx workflow.Context, last int64) (seen []int64, _ error) {
	c, err := provider.SubscribeChannel(ctx, "c")
	must(err)
	for n, err := range c.Notifications(ctx) {
		if seen = append(seen, n.Counter); err != nil || n.Counter == last {
			return seen, err
		}
	}
	return nil, errors.New("the iteration ended")
}

// A tallied store counts the calls with which a listener could poll.
type tallied struct {
	protocol.Store
	calls *atomic.Int32
}

func (s tallied) AwaitRun(ctx context.Context, req protocol.RunRequest) (protocol.RunStatus, error) {
	s.calls.Add(1)
	return s.Store.AwaitRun(ctx, req)
}

func (s tallied) Lookup(ctx context.Context, name streambed.Name) (streambed.Info, error) {
	s.calls.Add(1)
	return s.Store.Lookup(ctx, name)
}

func (s tallied) Read(ctx context.Context, req streambed.ReadRequest) (streambed.Page, error) {
	s.calls.Add(1)
	return s.Store.Read(ctx, req)
}

var workflowChannelTests = channelTests{
	"ASubscriberIsHandedTheLatestAndThenEach": func(t *testing.T) {
		r := newPuppet(t)
		r.notify("c", 1, "old")
		r.notify("c", 2, "latest")
		r.do("open", "c", "c linked=false shared=false")
		r.do("open", "c", "c linked=false shared=true")
		r.do("receive", "c", "2 latest")
		r.do("select", "c", "none")
		require.Equal(t, 1, r.notify("c", 3))
		r.do("receive", "c", "3")
		r.notify("c", 4)
		r.awaitAccepted("c", 4)
		r.do("select", "c", "4 <nil>")
		r.do("select", "c", "none")
		listeners := r.channel("c").Listeners
		require.Equal(t, []channel.Listener{{ID: listeners[0].ID, Execution: provider.Execution{Kind: streambed.OwnerWorkflow, ID: r.queue, Run: r.runID()}, Accepted: 4}}, listeners)
		r.finish()
		r.awaitListeners("c", 0)
		require.Zero(t, r.count(enumspb.EVENT_TYPE_TIMER_STARTED))
	},
	"ASubscriptionCommitsWithItsTask": func(t *testing.T) {
		var refuse atomic.Bool
		refuse.Store(true)
		r := newRig(t).serve(func(ctx workflow.Context) ([]int64, error) {
			if refuse.Load() {
				must(failure(provider.SubscribeChannel(ctx, "c")))
				panic("not yet")
			}
			return follower(ctx, 1)
		})
		run := r.startWith(client.StartWorkflowOptions{WorkflowTaskTimeout: 2 * time.Second})
		r.awaitFailedTask("not yet")
		require.Zero(t, r.notify("c", 1))
		require.Empty(t, r.subscriptions(""))
		refuse.Store(false)
		require.Equal(t, []int64{1}, result[[]int64](r, run))
	},
	"TheKindsKeepApartAndOthersDoNotDisturb": func(t *testing.T) {
		r := newPuppet(t)
		r.do("open", "c")
		r.do("open", "@c", "c linked=true shared=false")
		r.notify("other", 1)
		r.notify("@other", 1, "early")
		r.notify("@c", 7)
		r.do("receive", "@c", "7")
		r.do("select", "c", "none")
		r.notify("c", 8)
		r.do("receive", "c", "8")
		r.do("select", "@c", "none")
		require.Equal(t, 2, r.signals())
		require.Contains(t, r.do("unsubscribe", "@c"), "invalid argument")
		r.do("open", "@other")
		r.do("receive", "@other", "1 early")
		r.finish()
	},
	"OpeningALinkedChannelAddsNothingToHistory": func(t *testing.T) {
		r := newRig(t).serve(idle)
		run := r.start()
		r.awaitEvent(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, "")
		r.signal("stop")
		require.NoError(t, run.Get(r.ctx, nil))
		opening := func(ctx workflow.Context) error {
			must(failure(provider.LinkedChannel(ctx, "c")))
			return idle(ctx)
		}
		require.NoError(t, r.replay("", opening))
		infos, err := r.store.List(r.ctx, streambed.ListRequest{})
		require.NoError(t, err)
		require.Empty(t, infos, "a workflow that uses no channel stores nothing")

		other := newRig(t).serve(opening)
		run = other.start()
		other.awaitAccepted("@c", 0)
		other.signal("stop")
		require.NoError(t, run.Get(r.ctx, nil))
		require.Len(t, other.history("").GetEvents(), len(r.history("").GetEvents()))
	},
	"PendingNotificationsFoldAndAreDescribed": func(t *testing.T) {
		r := newPuppet(t)
		r.do("open", "c")
		r.do("open", "@l")
		r.notify("@l", 3)
		r.do("receive", "@l", "3")
		r.awaitAccepted("@l", 3)
		r.stopWorkers()
		r.notify("c", 1)
		r.eventually(func() bool { return r.subscriptions("")[0].Scheduled == 1 }, "the first is scheduled")
		for _, counter := range []int64{2, 5, 4} {
			r.notify("c", counter)
		}
		r.notify("@unopened", 1)
		all := r.subscriptions("")
		require.Equal(t, []provider.ChannelSubscription{
			{Channel: "c", Event: all[0].Event, Scheduled: 1, Pending: all[0].Pending},
			{Channel: "l", Linked: true, Event: all[1].Event, Accepted: 3, Listeners: 1, Retained: 1, Notified: 1},
			{Channel: "unopened", Linked: true, Pending: all[2].Pending, Listeners: 1, Retained: 1, Notified: 1},
		}, all)
		require.EqualValues(t, 5, all[0].Pending.Counter)
		events := r.history("").GetEvents()
		require.Equal(t, enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, events[all[0].Event-1].GetEventType())
		require.Contains(t, events[all[0].Event].String(), `\"open\"`)

		r.serve(puppet).awaitAccepted("c", 5)
		r.do("receive", "c", "5")
		r.do("select", "c", "none")
		require.Equal(t, 3, r.signals())
		r.finish()
		r.notify("c", 6)
		require.Equal(t, provider.ChannelSubscription{Channel: "c", Event: all[0].Event, Accepted: 5}, r.subscriptions(r.runID())[0])
		require.ErrorIs(t, failure(r.channels().DescribeRun(r.ctx, "nobody", "")), streambed.ErrNotFound)
	},
	"Unsubscribe": func(t *testing.T) {
		held, release := make(chan struct{}, 1), make(chan struct{})
		var hold atomic.Bool
		r := newPuppet(t, withNetwork(func(_ *signalRequest, send func() error) error {
			if hold.CompareAndSwap(true, false) {
				held <- struct{}{}
				<-release
			}
			return send()
		}))
		r.do("open", "c")
		r.notify("c", 1)
		r.awaitAccepted("c", 1)
		hold.Store(true)
		r.notify("c", 2)
		<-held
		r.do("unsubscribe", "c", "ok")
		r.do("unsubscribe", "c", "ok")
		close(release)
		r.eventually(func() bool { return r.signals() == 2 }, "the late one arrives")
		r.do("drain", "c", "[1 <nil>]")
		r.do("receive", "c", provider.ErrUnsubscribed.Error())
		r.awaitListeners("c", 0)
		require.Empty(t, r.subscriptions(""))
		r.do("open", "c", "c linked=false shared=false")
		r.do("receive", "c", "2")
		r.finish()
	},
	"ARunOpensAtMost32OfEachKind": func(t *testing.T) {
		r := newRig(t).serve(func(ctx workflow.Context) (limits []string, _ error) {
			for _, open := range openers {
				for i := range 32 {
					must(failure(open(ctx, fmt.Sprint(i))))
				}
				limit, _ := errors.AsType[*streambed.LimitError](failure(open(ctx, "more")))
				limits = append(limits, limit.What, fmt.Sprint(errors.Is(failure(open(ctx, "")), streambed.ErrInvalid)))
			}
			return limits, nil
		})
		require.Equal(t, []string{"subscriptions of a run", "true", "linked channels of a run", "true"}, result[[]string](r, r.start()))
		require.Len(t, r.subscriptions(""), 64)
	},
	"AFullChannelRefusesASubscriber": func(t *testing.T) {
		r := newPuppet(t)
		hub := channel.NewHub(r.store, nil)
		address := channel.Address{Namespace: temporalServer.Namespace, Name: "c"}
		var id string
		var err error
		for range 1000 {
			id, _, err = hub.Register(r.ctx, address, channel.Callback{URL: "http://127.0.0.1/never-allowed"})
			require.NoError(t, err)
		}
		_, _, err = hub.Register(r.ctx, address, channel.Callback{URL: "http://127.0.0.1/never-allowed"})
		require.ErrorAs(t, err, new(*streambed.LimitError))
		r.do("open", "c")
		r.do("receive", "c", "limit of 1000 listeners")
		require.NoError(t, r.channels().UnregisterListener(r.ctx, r.ref("c"), id))
		require.Equal(t, 999, r.notify("c", 1))
		r.do("open", "c")
		r.do("receive", "c", "1")
		r.finish()
	},
	"MetadataPassesTheCodec": func(t *testing.T) {
		secret := rand.Text()
		wf := func(ctx workflow.Context) error {
			for _, open := range openers {
				c, err := open(ctx, "c")
				must(err)
				if n, err := c.Receive(ctx); err != nil || showNotification(n) != "1 "+secret {
					return fmt.Errorf("the workflow got %q: %w", showNotification(n), err)
				}
			}
			return nil
		}
		r := newRig(t, encrypted())
		run := r.start()
		for _, name := range []string{"c", "@c"} {
			r.notify(name, 1, secret)
			require.Equal(t, []string{"1 " + secret}, r.poll(provider.PollRequest{Channel: r.ref(name)}))
		}
		r.serve(wf)
		require.NoError(t, run.Get(r.ctx, nil))
		// A replayer knows neither the namespace nor the workflow id, which the metadata is bound to.
		require.NoError(t, replay(t, r.history(""), wf, worker.WorkflowReplayerOptions{
			Plugins:       []worker.Plugin{r.streams},
			DataConverter: converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), sealing{}),
		}))
		kept := r.history("").String()
		logs, err := r.store.List(r.ctx, streambed.ListRequest{Channels: true})
		require.NoError(t, err)
		for _, log := range logs {
			page, err := r.store.Read(r.ctx, streambed.ReadRequest{Stream: log.ID})
			require.NoError(t, err)
			kept += string(page.Records[0].Body)
		}
		require.Contains(t, kept, base64.StdEncoding.EncodeToString([]byte("binary/encrypted")))
		require.NotContains(t, kept, secret)
		require.NotContains(t, kept, base64.StdEncoding.EncodeToString([]byte(`"`+secret+`"`)))
	},
	"AStraySignalIsIgnored": func(t *testing.T) {
		r := newPuppet(t)
		r.do("open", "c")
		for _, arg := range []any{nil, "text", map[string]any{"v": 1, "n": 1, "items": []any{map[string]any{"channel": "c", "number": 1}}}} {
			require.NoError(t, r.client.SignalWorkflow(r.ctx, r.queue, "", "streambed.notify", arg))
		}
		r.notify("c", 1)
		r.do("receive", "c", "1")
		r.finish()
	},
	"AFloodFoldsAndEndsAtTheLast": func(t *testing.T) {
		const last = 2000
		r := newRig(t).serve(follower)
		run := r.start(last)
		r.awaitListeners("c", 1)
		began := time.Now()
		for counter := range int64(last) {
			r.notify("c", counter+1)
		}
		seen := result[[]int64](r, run)
		require.IsIncreasing(t, seen)
		require.Less(t, r.signals(), 20+4*int(time.Since(began).Seconds()), "a flood soon costs about a signal a second")
		require.NoError(t, r.replay("", follower))
		stated, err := r.store.Subscriptions(r.ctx, protocol.SubscriptionsRequest{Stream: r.describe().ID, Run: run.GetRunID()})
		require.NoError(t, err)
		require.GreaterOrEqual(t, int(stated.Listening.Load), 5*r.signals(), "the run says how near its limits it is")
	},
	"AnIdleListenerAsksNothing": func(t *testing.T) {
		var calls atomic.Int32
		r := newPuppet(t, withStore(func(s protocol.Store) protocol.Store { return tallied{s, &calls} }))
		require.NoError(t, r.streams.Standalone("s").Create(r.ctx, streambed.Policy{}))
		for _, name := range []string{"c", "@c", "stream/s", "@stream/tokens"} {
			r.do("open", name)
		}
		r.eventually(func() bool {
			before := calls.Load()
			time.Sleep(2 * time.Second)
			return calls.Load() == before
		}, "the store is left alone")
		require.Zero(t, r.signals())
	},
}
