package storetest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func (f *fixture) status() protocol.RunStatus {
	f.t.Helper()
	status, err := f.AwaitRun(f.ctx, protocol.RunRequest{Stream: f.id})
	f.ok(err)
	require.Positive(f.t, status.Revision)
	return status
}

// statusAfter requires that AwaitRun waits until a change, and returns the status after that.
func (f *fixture) statusAfter(change func()) protocol.RunStatus {
	f.t.Helper()
	before := f.status()
	f.requireWaits(func(ctx context.Context) error {
		return second(f.AwaitRun(ctx, protocol.RunRequest{Stream: f.id, Revision: before.Revision, Behind: before.Behind}))
	}, change)
	return f.status()
}

var statusChecks = []check{
	{"IsBehindUntilATaskSeesTheRecords", func(t *testing.T, f *fixture) {
		require.Empty(t, f.status().Run)
		idle := f.statusAfter(func() { f.watch(1, protocol.RunReader{}) })
		require.Equal(t, []any{"r", "r", false}, []any{f.info().Watcher, idle.Run, idle.Behind})
		behind := f.statusAfter(func() { f.put("p", 1, 0, "a") })
		require.Equal(t, protocol.RunStatus{Revision: idle.Revision, Run: "r", Behind: true}, behind)
		view := f.look(promoted)
		f.andReopened(func() { require.Equal(t, behind, f.status(), "a look changes nothing") })
		require.Equal(t, idle, f.statusAfter(func() { f.stage(task("r", 2), seeing(view)) }), "it is not behind while it has a stage")
		require.Equal(t, behind, f.statusAfter(func() { f.ok(f.Drop(f.ctx, f.id, task("r", 2))) }))
		f.stage(task("r", 3), seeing(view))
		seen := f.statusAfter(func() { f.promote(task("r", 3)) })
		require.Equal(t, protocol.RunStatus{Revision: seen.Revision, Run: "r", Seen: f.at(1)}, seen)
	}},
	{"MindsOnlyItsTopicsAndNotices", func(t *testing.T, f *fixture) {
		f.watch(1, protocol.RunReader{Topics: []string{"x"}})
		f.put("p", 1, 0, "y:a")
		require.False(t, f.status().Behind)
		require.True(t, f.statusAfter(func() { f.put("p", 1, 1, "x:b y:c") }).Behind)
		f.commit(task("r", 2), seeing(f.look(promoted), "x"))
		f.put("p", 1, 3, "y:d")
		require.False(t, f.status().Behind)
		require.True(t, f.statusAfter(func() { f.put("p", 2, 0, "y:e") }).Behind)
	}},
	{"MindsWhatEachReaderHasYetToHear", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a b")
		f.ok(f.Truncate(f.ctx, f.id, 1))
		effects := seeing(f.look())
		caughtUp, started := effects.Watch.Readers[0], int64(0)
		for what, reader := range map[string]protocol.RunReader{
			"earlier records": {}, "its place": {Start: streambed.End(), Announce: true},
			"a truncated start": {Start: streambed.At(0)}, "a start past the end": {Start: streambed.At(3)},
		} {
			for _, reader.Idle = range []bool{false, true} {
				started++
				reader.ID = int(started)
				effects.Watch.Readers = []protocol.RunReader{caughtUp, reader}
				f.commit(task("r", started), effects)
				require.Equal(t, !reader.Idle, f.status().Behind, what)
			}
		}
	}},
	{"HandsBackWhatTheRunStated", func(t *testing.T, f *fixture) {
		f.commit(task("r", 1), protocol.Effects{Watch: &protocol.Watch{Readers: []protocol.RunReader{{}}, Lineage: "first", Pace: time.Second, Load: 7}})
		status := f.status()
		want := protocol.RunStatus{Revision: status.Revision, Run: "r", Lineage: "first", Pace: time.Second, Load: 7, Listening: protocol.Listening{Lineage: "first"}}
		require.Equal(t, want, status)
		want.Listening = protocol.Listening{Channels: []protocol.Subscription{news}, Lineage: "first", Load: 9}
		f.commit(task("r", 2), protocol.Effects{Listening: &want.Listening})
		want.Revision = f.statusAfter(func() { f.schedule(1, "a") }).Revision
		want.Load, want.Outbox = 9, protocol.ChannelBatch{Number: 1, Data: []byte("a")}
		f.andReopened(func() { require.Equal(t, want, f.status()) })
		f.watch(3)
		want.Revision, want.Pace = f.status().Revision, 0
		require.Equal(t, want, f.status(), "its channels are still open")
		f.commit(task("r", 4), listening(1))
		require.Empty(t, f.status().Run)
	}},
	{"ChangesWithTheLiveRun", func(_ *testing.T, f *fixture) {
		f.statusAfter(func() { f.begin("r", nil) })
		f.statusAfter(func() { f.commit(task("r", 1), protocol.Effects{EndsRun: true}) })
	}},
	{"AWatchEnds", func(t *testing.T, f *fixture) {
		for how, end := range map[string]func(){
			"no readers":  func() { f.watch(3) },
			"EndsRun":     func() { f.commit(task("r", 3), protocol.Effects{EndsRun: true}) },
			"another run": func() { f.commit(task("next", 1), protocol.Effects{}) },
			"BeginRun":    func() { f.begin("next", nil) },
			"CloseStream": func() { f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed)) },
		} {
			f.id = f.create(streambed.Name{ID: how}).ID
			f.watch(1, protocol.RunReader{})
			f.commit(task("r", 2), protocol.Effects{})
			require.Equal(t, "r", f.info().Watcher)
			require.Empty(t, f.statusAfter(end).Run, how)
			require.Empty(t, f.info().Watcher, how)
			require.Empty(t, f.pending(streambed.StreamID{}), how)
		}
	}},
	{"AWaitEndsWithTheStore", func(t *testing.T, f *fixture) {
		req := protocol.RunRequest{Stream: f.id, Revision: f.status().Revision}
		defer f.soon(f.Close)()
		require.ErrorIs(t, second(f.AwaitRun(f.ctx, req)), streambed.ErrStoreClosed)
	}},
}
