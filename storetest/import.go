package storetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func importing(from, to int64, effects protocol.Effects) protocol.Effects {
	effects.Import = protocol.Range{From: from, To: to}
	return effects
}

var importChecks = []check{
	{"StartsTheStreamAtItsFirstOffset", func(t *testing.T, f *fixture) {
		f.commit(task("r", 1), publish(""))
		require.Equal(t, protocol.Receipt{From: 70, To: 72}, f.commit(task("r", 2), importing(70, 72, publish("a b"))))
		require.Equal(t, f.at(73), f.put("p", 1, 0, "c"))
		f.andReopened(func() {
			info := f.info()
			require.Equal(t, []int64{70, 73, 70}, []int64{info.Base, info.End, info.RunFrom})
			require.Equal(t, "a b c", f.all())
			require.Equal(t, "b c", f.from(streambed.At(71)))
			require.EqualValues(t, 70, as[*streambed.TruncatedError](t, f.readError(streambed.At(69))).Base)
		})
	}},
	{"MayHaveNoRecords", func(t *testing.T, f *fixture) {
		effects := importing(5, 5, publish(""))
		effects.Watch = watching(protocol.RunReader{Announce: true})
		f.commit(task("r", 1), effects)
		require.Equal(t, f.at(5), f.look(promoted).Places[0].From)
		f.reopen()
		require.Equal(t, f.at(6), f.put("p", 1, 0, "a"))
	}},
	{"HoldsAppendsOffUntilItIsWhole", func(t *testing.T, f *fixture) {
		held := func() { require.ErrorIs(t, f.refusal("p", 1, 0, "x"), protocol.ErrEarlierStage) }
		f.stage(task("r", 1), importing(0, 3, publish("a b")))
		f.andReopened(held)
		f.promote(task("r", 1))
		f.andReopened(held)
		f.commit(task("r", 2), publish("c"))
		f.put("p", 1, 0, "x")
		require.Equal(t, "a b c x", f.all())
	}},
	{"LeavesNothingIfDropped", func(t *testing.T, f *fixture) {
		for started := range int64(2) {
			f.stage(task("r", started), importing(7, 8, publish("a")))
		}
		for started := range int64(2) {
			f.ok(f.Drop(f.ctx, f.id, task("r", started)))
		}
		require.Equal(t, f.at(1), f.put("p", 1, 0, "x"))
	}},
	{"IsRefusedOnceTheStreamIsInUse", func(t *testing.T, f *fixture) {
		refusal := func(from, to int64) error {
			return f.Stage(f.ctx, f.id, task("r", 9), importing(from, to, publish("a")))
		}
		require.ErrorIs(t, refusal(-1, 0), streambed.ErrInvalid)
		require.ErrorIs(t, refusal(3, 2), streambed.ErrInvalid)
		f.watch(1, protocol.RunReader{})
		require.ErrorContains(t, refusal(7, 8), "has begun to read")
		f.stage(task("r", 2), publish("x"))
		require.ErrorIs(t, refusal(7, 8), protocol.ErrEarlierStage)
		f.promote(task("r", 2))
		require.ErrorIs(t, refusal(7, 8), streambed.ErrInvalid)
		require.ErrorContains(t, refusal(0, 1), "already has records")
		require.Equal(t, "x", f.all())
	}},
	{"ByARetriedRunFollowsANotice", func(t *testing.T, f *fixture) {
		f.commit(task("a", 1), importing(7, 8, publish("a")))
		f.begin("b", retryOf("a"))
		require.Equal(t, protocol.Receipt{From: 8, To: 9}, f.commit(task("b", 1), importing(7, 8, publish("a"))))
		require.Equal(t, "a !2 a", f.all())
		require.Equal(t, []int64{7}, f.replacedFrom())
	}},
}
