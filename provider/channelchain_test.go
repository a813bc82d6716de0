package provider_test

import (
	"context"
	"crypto/rand"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

// dying kills its process at one point on the way from a subscription to its signal.
type dying struct {
	protocol.Store
	point string
}

func (s dying) at(point string) {
	if s.point == point {
		die()
	}
}

func (s dying) Promote(ctx context.Context, id streambed.StreamID, task streambed.Task) (protocol.Receipt, error) {
	s.at("Accepted")
	return s.Store.Promote(ctx, id, task)
}

func (s dying) SetListener(ctx context.Context, req protocol.ListenerRequest) (protocol.Listener, error) {
	s.at("Promoted")
	return s.Store.SetListener(ctx, req)
}

func (s dying) Schedule(ctx context.Context, id streambed.StreamID, run string, batch protocol.ChannelBatch) (protocol.ChannelBatch, error) {
	defer s.at("Scheduled")
	return s.Store.Schedule(ctx, id, run, batch)
}

func survivesACrash(point string) func(*testing.T) {
	return func(t *testing.T) {
		if args := role(); len(args) > 0 {
			r := newRig(t, inDir(args[0]), onQueue(args[1]), withStore(func(s protocol.Store) protocol.Store { return dying{s, point} })).serve(follower)
			r.notify("c", 1)
			require.NoError(t, r.start(1).Get(r.ctx, nil))
			return
		}
		dir, queue := crash(t, t.Name(), point, "nothing")
		r := newRig(t, inDir(dir), onQueue(queue)).serve(follower)
		require.Equal(t, []int64{1}, result[[]int64](r, r.client.GetWorkflow(r.ctx, queue, "")))
		require.Equal(t, 1, r.signals())
	}
}

var chainChannelTests = channelTests{
	"CrashOnceAccepted":  survivesACrash("Accepted"),
	"CrashOncePromoted":  survivesACrash("Promoted"),
	"CrashOnceScheduled": survivesACrash("Scheduled"),
	"ASuccessorHasLinkedChannelsAndNoSubscriptions": func(t *testing.T) {
		r := newPuppet(t)
		first := r.runID()
		for _, name := range []string{"c", "@taken", "@left"} {
			r.do("open", name)
			r.notify(name, 1)
			r.awaitAccepted(name, 1)
		}
		r.do("receive", "@taken", "1")
		r.do("continue", "")
		r.awaitListeners("c", 0)
		require.Empty(t, r.subscriptions(""))
		require.Len(t, r.subscriptions(first), 3)
		r.requireEveryCallFails(provider.ChannelRef{Name: "taken", WorkflowID: r.queue, RunID: first}, streambed.ErrNotFound)

		r.do("open", "@taken")
		r.do("open", "@left")
		r.do("receive", "@left", "1")
		r.do("select", "@taken", "none")
		r.notify("c", 2)
		r.notify("@taken", 2)
		r.do("receive", "@taken", "2")
		require.Equal(t, r.runID(), r.channel("@taken").Owner.Run)
		require.Equal(t, 2, r.signals())
		r.finish()
	},
	"NoneIsLostToContinueAsNew": func(t *testing.T) {
		const last = 200
		r := newRig(t).serve(func(ctx workflow.Context) error {
			c, err := provider.LinkedChannel(ctx, "c")
			must(err)
			if n, err := c.Receive(ctx); err != nil || n.Counter == last {
				return err
			}
			return workflow.NewContinueAsNewError(ctx, "wf")
		})
		run := r.start()
		for counter := range int64(last) {
			r.notify("@c", counter+1)
		}
		require.NoError(t, run.Get(r.ctx, nil))
	},
	"ARetryIsToldAgain": func(t *testing.T) {
		r := newRig(t).serve(func(ctx workflow.Context) (int64, error) {
			c, err := provider.LinkedChannel(ctx, "c")
			must(err)
			n, err := c.Receive(ctx)
			if workflow.GetInfo(ctx).Attempt == 1 {
				err = temporal.NewApplicationError("once more", "")
			}
			return n.Counter, err
		})
		run := r.startWith(client.StartWorkflowOptions{RetryPolicy: &temporal.RetryPolicy{InitialInterval: 1}})
		r.notify("@c", 3)
		require.EqualValues(t, 3, result[int64](r, run))
	},
	"AResetRunListensAfresh": func(t *testing.T) {
		for name, nth := range map[string]int{"before it subscribed": 1, "while it listened": 3} {
			t.Run(name, func(t *testing.T) {
				r := newRig(t).serve(follower)
				run := r.start(9)
				for counter := range int64(3) {
					r.notify("c", counter+1)
					r.awaitAccepted("c", counter+1)
				}
				r.notify("@l", 1)
				reset := r.reset(run.GetRunID(), nth)
				r.awaitAccepted("c", 3)
				r.eventually(func() bool {
					listeners := r.channel("c").Listeners
					return len(listeners) == 1 && listeners[0].Execution.Run == reset
				}, "the reset run alone listens")
				r.awaitListeners("c", 1)
				r.notify("c", 9)
				seen := result[[]int64](r, r.client.GetWorkflow(r.ctx, r.queue, reset))
				require.IsIncreasing(t, seen)
				require.Equal(t, []int64{3, 9}, seen[len(seen)-2:])
				require.NoError(t, r.replay(reset, follower))
			})
		}
	},
	"AResetReopensALinkedChannel": func(t *testing.T) {
		r := newRig(t).serve(func(ctx workflow.Context) (int64, error) {
			c, err := provider.LinkedChannel(ctx, "c")
			must(err)
			for n, err := range c.Notifications(ctx) {
				if err != nil || n.Counter > 1 {
					return n.Counter, err
				}
			}
			return 0, nil
		})
		run := r.start()
		r.notify("@c", 1)
		r.awaitAccepted("@c", 1)
		require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", ""))
		logs, err := r.store.List(r.ctx, streambed.ListRequest{Channels: true})
		require.NoError(t, err)
		// As a review would have.
		log, err := r.streams.Stream(logs[0].Name).Describe(r.ctx)
		require.NoError(t, err)
		require.Equal(t, streambed.Terminated, log.Closed)
		reset := r.reset(run.GetRunID(), -1)
		r.notify("@c", 2)
		require.EqualValues(t, 2, result[int64](r, r.client.GetWorkflow(r.ctx, r.queue, reset)))
	},
	"CodeThatNoLongerSubscribesStopsListening": func(t *testing.T) {
		r := newRig(t).serve(func(ctx workflow.Context) error {
			must(failure(provider.SubscribeChannel(ctx, "c")))
			return idle(ctx)
		})
		r.start()
		r.awaitListeners("c", 1)
		r.stopWorkers()
		r.serve(idle).notify("c", 1)
		r.awaitListeners("c", 0)
	},
	"ALinkedChannelGoesWithItsOwnersHistory": func(t *testing.T) {
		// The owner is seen to close at the first review, which comes 5 seconds after the provider starts.
		r := newPuppet(t, inNamespace(t, temporalServer, rand.Text(), 8*time.Second))
		r.notify("@c", 1)
		r.notify("c", 1)
		r.finish()
		r.eventually(func() bool {
			logs, err := r.store.List(r.ctx, streambed.ListRequest{Channels: true})
			return err == nil && len(logs) == 1 && logs[0].Name.Owner == streambed.OwnerNone
		}, "the independent channel alone is left")
	},
	"AListenerOutlivesTheDeletionOfItsChannel": func(t *testing.T) {
		r := newPuppet(t)
		r.do("open", "c")
		r.awaitListeners("c", 1)
		log, err := r.log("c")
		require.NoError(t, err)
		require.NoError(t, r.store.Delete(r.ctx, log.ID))
		r.notify("c", 1)
		r.do("receive", "c", "1")
		r.awaitListeners("c", 1)
	},
	"ATerminatedRunStopsListening": func(t *testing.T) {
		r := newPuppet(t)
		r.do("open", "c")
		r.awaitListeners("c", 1)
		require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", ""))
		r.awaitListeners("c", 0)
		require.Len(t, r.subscriptions(""), 1)
	},
	"AListenerThatWasLeftBehindIsRemoved": func(t *testing.T) {
		r := newPuppet(t)
		r.do("open", "c")
		r.awaitListeners("c", 1)
		info := r.describe()
		r.stopWorkers()
		require.NoError(t, r.streams.Close())
		require.NoError(t, r.store.Reconcile(r.ctx, info.ID, info.Generation, streambed.Terminated))
		log, err := r.log("c")
		require.NoError(t, err)
		require.Equal(t, 1, log.Listeners)
		require.NoError(t, r.store.Review(r.ctx, log.ID, protocol.Review{}))
		require.Empty(t, newRig(t, onStore(r.store)).channel("c").Listeners)
		r.awaitListeners("c", 0)
	},
	"ManyProvidersTellEachRunOnce": func(t *testing.T) {
		var sent atomic.Int32
		counted := withNetwork(func(_ *signalRequest, send func() error) error {
			sent.Add(1)
			return send()
		})
		r := newPuppet(t, counted)
		r.do("open", "c")
		r.awaitListeners("c", 1)
		var others []*rig
		for range 3 {
			others = append(others, newRig(t, counted, onStore(r.store), onQueue(r.queue)).serve(puppet))
		}
		for counter := range int64(20) {
			note := strings.ToLower(rand.Text())
			others[counter%3].notify("c", counter+1, note)
			require.Contains(t, r.do("receive", "c"), note)
		}
		require.Equal(t, 20, r.signals())
		require.Less(t, int(sent.Load()), 3*20, "four would send each")
		r.stopWorkers()
		require.NoError(t, r.streams.Close())
		others[0].notify("c", 21)
		others[0].do("receive", "c", "21")
		others[0].finish()
	},
}
