package storetest

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func task(run string, started int64) streambed.Task {
	return streambed.Task{ID: fmt.Sprint(run, "/", started), Run: run, Started: started, Token: []byte{0, 0xff}}
}

func publish(words string) protocol.Effects { return protocol.Effects{Entries: entries(words)} }

func (f *fixture) stage(task streambed.Task, effects protocol.Effects) {
	f.t.Helper()
	f.ok(f.Stage(f.ctx, f.id, task, effects))
}

func (f *fixture) promote(task streambed.Task) protocol.Receipt {
	f.t.Helper()
	receipt, err := f.Promote(f.ctx, f.id, task)
	f.ok(err)
	return receipt
}

func (f *fixture) commit(task streambed.Task, effects protocol.Effects) protocol.Receipt {
	f.t.Helper()
	f.stage(task, effects)
	return f.promote(task)
}

func (f *fixture) pending(after streambed.StreamID) (all []protocol.Pending) {
	f.t.Helper()
	for {
		pending, err := f.Pending(f.ctx, after)
		f.ok(err)
		if len(pending) == 0 {
			return all
		}
		all, after = append(all, pending...), pending[len(pending)-1].Stream
	}
}

var stageChecks = []check{
	{"InvisibleUntilPromoted", func(t *testing.T, f *fixture) {
		effects := publish("x:a b")
		effects.Close = streambed.Completed
		f.stage(task("r", 1), effects)
		copy(effects.Entries[0].Body, "!")
		f.put("p", 1, 0, "outside")
		f.andReopened(func() {
			info := f.info()
			require.Equal(t, "outside", f.all())
			require.Empty(t, info.Closed)
			require.Len(t, info.Stages, 1)
			require.False(t, info.Stages[0].Staged.IsZero())
			want := task("r", 1)
			want.Staged = info.Stages[0].Staged
			require.Equal(t, want, info.Stages[0])
		})
		live := f.follow(f.ctx, streambed.ReadRequest{Start: streambed.End()})
		require.Equal(t, protocol.Receipt{From: 1, To: 3}, f.promote(task("r", 1)))
		require.Equal(t, "a b", live.rest())
		require.Empty(t, live.records[0].Producer)
		require.Equal(t, "b", f.from(streambed.At(1), streambed.DefaultTopic))
		require.Empty(t, f.info().Stages)
	}},
	{"PromotedInTheOrderStaged", func(t *testing.T, f *fixture) {
		for i, words := range []string{"a", "dropped", "", "b"} {
			f.stage(task("r", int64(9-i)), publish(words))
		}
		f.andReopened(func() {
			require.ErrorIs(t, second(f.Promote(f.ctx, f.id, task("r", 6))), protocol.ErrEarlierStage)
			require.ErrorIs(t, f.CloseStream(f.ctx, f.id, streambed.Completed), protocol.ErrEarlierStage)
		})
		f.ok(f.Drop(f.ctx, f.id, task("r", 8)))
		require.Equal(t, protocol.Receipt{From: 0, To: 1}, f.promote(task("r", 9)))
		require.Equal(t, protocol.Receipt{From: 1, To: 1}, f.promote(task("r", 7)))
		require.Equal(t, protocol.Receipt{From: 1, To: 2}, f.promote(task("r", 6)))
		require.Equal(t, "a b", f.all())
	}},
	{"EveryStepCanBeRepeated", func(t *testing.T, f *fixture) {
		f.stage(task("r", 1), publish("a"))
		receipt := f.commit(task("r", 1), publish("ignored"))
		f.commit(task("r", 2), publish("b"))
		f.ok(f.Truncate(f.ctx, f.id, 1))
		f.andReopened(func() {
			f.stage(task("r", 1), publish("a"))
			require.Empty(t, f.info().Stages, "a late copy of Stage does nothing")
			f.ok(f.Drop(f.ctx, f.id, task("r", 1)))
			require.Equal(t, receipt, f.promote(task("r", 1)))
			require.Equal(t, "b", f.all())
		})
	}},
	{"ADroppedTaskLeavesNothing", func(t *testing.T, f *fixture) {
		failed, retried := task("r", 1), task("r", 1)
		retried.ID = "retried"
		require.ErrorIs(t, second(f.Promote(f.ctx, f.id, failed)), protocol.ErrNoStage)
		f.stage(failed, protocol.Effects{Entries: entries("lost"), Watch: watching(protocol.RunReader{}), Close: streambed.Failed})
		f.ok(f.Drop(f.ctx, f.id, failed))
		f.commit(retried, publish("a"))
		f.andReopened(func() {
			f.ok(f.Drop(f.ctx, f.id, failed))
			require.ErrorIs(t, second(f.Promote(f.ctx, f.id, failed)), protocol.ErrNoStage)
			require.Equal(t, "a", f.all())
			require.Empty(t, f.info().Closed)
			require.Empty(t, f.pending(streambed.StreamID{}))
		})
	}},
	{"AnAcceptedTaskLandsInAClosedStream", func(t *testing.T, f *fixture) {
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Terminated))
		f.commit(task("r", 1), protocol.Effects{Entries: entries("a"), Close: streambed.Completed})
		require.Equal(t, "a", f.all())
		require.Equal(t, streambed.Terminated, f.info().Closed)
	}},
	{"InvalidTasksAreRefused", func(t *testing.T, f *fixture) {
		for _, bad := range []streambed.Task{{Run: "r"}, {ID: "t"}, {ID: "\xff", Run: "r"}, task("r", -1)} {
			require.ErrorIs(t, f.Stage(f.ctx, f.id, bad, protocol.Effects{}), streambed.ErrInvalid, "%+v", bad)
		}
		for i, bad := range []protocol.Effects{
			publish("\x01:a"), {Close: "bored"},
			{Watch: watching(protocol.RunReader{Published: 1})}, {Watch: watching(protocol.RunReader{Start: streambed.At(-1)})},
			{Watch: &protocol.Watch{Seen: f.at(-1)}}, {Watch: &protocol.Watch{Seen: f.at(0), Floor: -1}},
		} {
			require.ErrorIs(t, f.Stage(f.ctx, f.id, task("r", 1), bad), streambed.ErrInvalid, "case %d", i)
		}
		require.Empty(t, f.info().Stages)
	}},
	{"PendingListsUnfinishedWork", func(t *testing.T, f *fixture) {
		var want []protocol.Pending
		for i := range 4 {
			f.id = f.create(streambed.Name{ID: fmt.Sprint(i)}).ID
			p := protocol.Pending{Stream: f.id, Watched: i&1 != 0, Staged: i&2 != 0}
			f.commit(task("r", 1), publish("a"))
			if p.Watched {
				f.commit(task("r", 2), protocol.Effects{Watch: watching(protocol.RunReader{})})
			}
			if p.Staged {
				f.stage(task("r", 3), publish("b"))
			}
			if i > 0 {
				want = append(want, p)
			}
		}
		slices.SortFunc(want, func(a, b protocol.Pending) int { return bytes.Compare(a.Stream[:], b.Stream[:]) })
		f.andReopened(func() {
			require.Equal(t, want, f.pending(streambed.StreamID{}))
			require.Equal(t, want[1:], f.pending(want[0].Stream))
		})
		f.ok(f.Delete(f.ctx, want[0].Stream))
		require.Equal(t, want[1:], f.pending(streambed.StreamID{}))
	}},
}
