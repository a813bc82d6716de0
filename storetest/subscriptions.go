package storetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func listening(acked int64, channels ...protocol.Subscription) protocol.Effects {
	return protocol.Effects{Listening: &protocol.Listening{Acked: acked, Channels: channels}}
}

func (f *fixture) subscriptions(run string) protocol.Subscriptions {
	f.t.Helper()
	subs, err := f.Subscriptions(f.ctx, protocol.SubscriptionsRequest{Stream: f.id, Run: run})
	f.ok(err)
	return subs
}

func (f *fixture) schedule(number int64, data string) string {
	f.t.Helper()
	outbox, err := f.Schedule(f.ctx, f.id, "r", protocol.ChannelBatch{Number: number, Data: []byte(data)})
	f.ok(err)
	return string(outbox.Data)
}

var news = protocol.Subscription{Channel: "news", Number: 1, Event: 4}

var subscriptionChecks = []check{
	{"CommitWithTheTask", func(t *testing.T, f *fixture) {
		f.stage(task("r", 3), listening(0, news))
		require.Empty(t, f.subscriptions("").Run)
		require.Equal(t, "r", f.statusAfter(func() { f.promote(task("r", 3)) }).Run)
		f.andReopened(func() {
			require.Equal(t, []protocol.Subscription{news}, f.subscriptions("").Listening.Channels)
			require.Equal(t, f.subscriptions(""), f.subscriptions("r"))
			require.Equal(t, []protocol.Pending{{Stream: f.id, Subscribed: true}}, f.pending(streambed.StreamID{}))
		})
		inspection, err := f.Inspect(f.ctx, streambed.InspectRequest{Stream: f.id})
		f.ok(err)
		require.Empty(t, inspection.Pins)
		f.commit(task("r", 6), listening(0))
		require.Empty(t, f.pending(streambed.StreamID{}))
		require.ErrorAs(t, f.Stage(f.ctx, f.id, task("r", 9), listening(0, make([]protocol.Subscription, 65)...)), new(*streambed.LimitError))
		require.ErrorIs(t, f.Stage(f.ctx, f.id, task("r", 9), listening(0, protocol.Subscription{})), streambed.ErrInvalid)
	}},
	{"TheOutboxHoldsOneBatch", func(t *testing.T, f *fixture) {
		require.ErrorIs(t, second(f.Schedule(f.ctx, f.id, "r", protocol.ChannelBatch{Number: 1})), protocol.ErrNotWatching)
		f.commit(task("r", 3), listening(0, news))
		require.ErrorIs(t, second(f.Schedule(f.ctx, f.id, "r", protocol.ChannelBatch{})), streambed.ErrInvalid)
		require.Empty(t, f.schedule(2, "early"))
		require.Equal(t, "a", f.schedule(1, "a"))
		f.commit(task("r", 6), listening(0, news))
		f.andReopened(func() {
			require.Equal(t, "a", f.schedule(1, "rival"))
			require.Equal(t, "a", f.schedule(2, "early"))
			require.Equal(t, protocol.ChannelBatch{Number: 1, Data: []byte("a")}, f.subscriptions("").Outbox)
		})
		f.commit(task("r", 9), listening(1, news))
		require.Empty(t, f.schedule(1, "late"))
		require.Equal(t, "b", f.schedule(2, "b"))
	}},
	{"ARunThatOnlyReadsHasAnOutbox", func(t *testing.T, f *fixture) {
		f.commit(task("r", 3), protocol.Effects{Watch: &protocol.Watch{Readers: []protocol.RunReader{{}}, Lineage: "first"}})
		require.ErrorIs(t, second(f.Schedule(f.ctx, f.id, "other", protocol.ChannelBatch{Number: 1})), protocol.ErrNotWatching)
		require.Equal(t, "a", f.schedule(1, "a"))
		require.Equal(t, protocol.Listening{Lineage: "first"}, f.subscriptions("").Listening)
		f.commit(task("r", 6), listening(1))
		require.Equal(t, "b", f.schedule(2, "b"))
	}},
	{"NothingIsScheduledBehindAStage", func(t *testing.T, f *fixture) {
		f.commit(task("r", 3), listening(0, news))
		f.stage(task("r", 6), protocol.Effects{EndsRun: true})
		require.ErrorIs(t, second(f.Schedule(f.ctx, f.id, "r", protocol.ChannelBatch{Number: 1})), protocol.ErrEarlierStage)
		require.Zero(t, f.status().Outbox)
	}},
	{"OutlastTheirRunUntilItIsForgotten", func(t *testing.T, f *fixture) {
		f.id = f.create(streambed.Name{Owner: streambed.OwnerWorkflow, ID: "w", Run: "a"}).ID
		for _, c := range []struct {
			run string
			end func()
		}{
			{"a", func() { f.commit(task("a", 6), protocol.Effects{EndsRun: true}) }},
			{"b", func() { f.commit(task("retry", 3), protocol.Effects{}) }},
			{"c", func() { f.begin("reset", nil) }},
			{"d", func() { f.ok(f.CloseStream(f.ctx, f.id, streambed.Terminated)) }},
		} {
			f.commit(task(c.run, 3), listening(0, news))
			require.False(t, f.subscriptions(c.run).Ended)
			c.end()
			require.Empty(t, f.subscriptions("").Run)
			require.Empty(t, f.pending(streambed.StreamID{}))
			ended := f.subscriptions(c.run)
			require.True(t, ended.Ended)
			require.Equal(t, []protocol.Subscription{news}, ended.Listening.Channels)
		}
		f.review(0, "a")
		f.andReopened(func() {
			require.Equal(t, []string{"", "b"}, []string{f.subscriptions("a").Run, f.subscriptions("b").Run})
		})
	}},
	{"WhatALinkedChannelGaveIsHandedOn", func(t *testing.T, f *fixture) {
		linked := protocol.Subscription{Channel: "news", Linked: true, Number: 1}
		accepted := func(run string, replaces *protocol.Replacement) (counters []int64) {
			f.begin(run, replaces)
			f.commit(task(run, 3), listening(0, linked, news))
			for _, s := range f.subscriptions(run).Listening.Channels {
				counters = append(counters, s.Accepted)
			}
			return counters
		}
		last := listening(2, protocol.Subscription{Channel: "news", Linked: true, Number: 1, Accepted: 7, Taken: 5})
		last.Listening.HandsOn, last.EndsRun = true, true
		f.commit(task("first", 3), last)
		f.reopen()
		require.Equal(t, []int64{5, 0}, accepted("next", nil))
		require.Equal(t, []int64{5, 0}, accepted("retry", &protocol.Replacement{Run: "next"}))
		require.Equal(t, []int64{0, 0}, accepted("reset", &protocol.Replacement{Run: "first", Reset: true}))
	}},
}
