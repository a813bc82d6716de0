package storetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// lookAsOther has the run "o" of another workflow look at the fixture's stream with a new reader, and returns that run's own stream.
func (f *fixture) lookAsOther(start streambed.Start) (protocol.View, streambed.StreamID) {
	f.t.Helper()
	home := f.create(streambed.Name{Owner: streambed.OwnerWorkflow, ID: "reader", Run: "o"}).ID
	view, err := f.Look(f.ctx, protocol.LookRequest{Stream: f.id, Home: home, Run: "o", Readers: []protocol.RunReader{{ID: 1, Start: start}}})
	f.ok(err)
	return view, home
}

func (f *fixture) pins() []streambed.Pin {
	f.t.Helper()
	inspection, err := f.Inspect(f.ctx, streambed.InspectRequest{Stream: f.id})
	f.ok(err)
	return inspection.Pins
}

var otherReaderChecks = []check{
	{"ALookPinsUntilTheRunIsForgotten", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.put("p", 1, 1, "b")
		view, home := f.lookAsOther(streambed.At(1))
		require.Equal(t, []any{f.at(2), f.at(1), false}, []any{view.At, view.Places[0].From, view.Closed})
		f.put("p", 1, 2, "c")
		f.ok(f.Truncate(f.ctx, f.id, 3))
		f.andReopened(func() {
			f.requirePinned(1, "b c")
			require.Equal(t, []streambed.Pin{{Run: "o", From: 1, To: 2, Live: true, Home: home}}, f.pins())
			require.Equal(t, []any{1, ""}, []any{f.info().OtherPins, f.info().Watcher})
		})
		f.resolve(protocol.Verdict{Producer: "o/reads", Reader: "o"})
		require.Equal(t, []streambed.Pin{{Run: "o", From: 1, To: 3, Home: home}}, f.pins())
		f.requirePinned(1, "b c")
		f.ok(f.Review(f.ctx, f.id, protocol.Review{Generation: -1, Forget: []string{"o"}}))
		require.Empty(t, f.pins())
		require.Zero(t, f.info().OtherPins)
	}},
	{"ALookSaysThatTheStreamHasClosed", func(t *testing.T, f *fixture) {
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed))
		view, _ := f.lookAsOther(streambed.Beginning())
		require.True(t, view.Closed)
	}},
	{"DeletionWaitsForThePin", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.lookAsOther(streambed.Beginning())
		f.ok(f.Delete(f.ctx, f.id))
		f.andReopened(func() {
			require.Equal(t, []any{streambed.Ended, ""}, []any{f.info().Closed, f.all()})
			f.requirePinned(0, "a")
		})
		f.ok(f.Review(f.ctx, f.id, protocol.Review{Generation: -1, Forget: []string{"o"}}))
		require.Eventually(t, func() bool { return second(f.Describe(f.ctx, f.id)) != nil }, patience, 10*time.Millisecond)
	}},
	{"ErasureDoesNot", func(t *testing.T, f *fixture) {
		f.lookAsOther(streambed.Beginning())
		f.ok(second(f.Erase(f.ctx, streambed.EraseRequest{Namespace: fixtureName.Namespace, ID: fixtureName.ID})))
		require.ErrorIs(t, second(f.Describe(f.ctx, f.id)), streambed.ErrNotFound)
	}},
	{"TheRunsOwnStreamHasItsStatementAndCursors", func(t *testing.T, f *fixture) {
		other := streambed.Cursor{Stream: f.create(streambed.Name{ID: "other"}).ID, Offset: 4}
		watch := protocol.OtherWatch{Streams: []protocol.OtherStream{{Seen: other, Topics: []string{"t"}}}, Lineage: "r", Pace: time.Minute, Load: 7}
		f.commit(task("r", 3), protocol.Effects{OtherWatch: &watch})
		f.andReopened(func() {
			status := f.status()
			require.Equal(t, []any{"r", "r", watch.Streams, time.Minute, int64(7)}, []any{status.Run, status.Lineage, status.Others, status.Pace, status.Load})
			require.Equal(t, []protocol.Pending{{Stream: f.id, Watched: true}}, f.pending(streambed.StreamID{}))
			require.Empty(t, f.pins())
		})
		carried := protocol.Carried{Topic: "t", At: other, Other: true}
		f.commit(task("r", 7), protocol.Effects{EndsRun: true, Carry: []protocol.Carried{carried, {Topic: "t", At: f.at(0)}}})
		require.Empty(t, f.status().Run)
		listed, err := f.ListCarried(f.ctx, protocol.CarriedRequest{Stream: f.id, Other: other.Stream})
		f.ok(err)
		require.Equal(t, []protocol.Carried{carried}, listed)
		require.Equal(t, f.at(0), f.resumed("next", "t"))
	}},
}
