package storetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func watching(readers ...protocol.RunReader) *protocol.Watch {
	return &protocol.Watch{Readers: readers}
}

// seeing is the task of a run that has taken a view, and has one reader.
func seeing(view protocol.View, topics ...string) protocol.Effects {
	watch := &protocol.Watch{Readers: []protocol.RunReader{{Topics: topics, Placed: true}}, Seen: view.At, Floor: view.At.Offset}
	for _, place := range view.Places {
		watch.Floor = min(watch.Floor, place.From.Offset)
	}
	return protocol.Effects{Watch: watch}
}

// watch opens the readers of run "r".
func (f *fixture) watch(started int64, readers ...protocol.RunReader) {
	f.t.Helper()
	f.commit(task("r", started), protocol.Effects{Watch: watching(readers...)})
}

// look is that of run "r" when none of its readers is placed.
func (f *fixture) look(readers ...protocol.RunReader) protocol.View {
	f.t.Helper()
	return f.lookFor(protocol.LookRequest{Run: "r", Readers: readers})
}

func (f *fixture) lookFor(req protocol.LookRequest) protocol.View {
	f.t.Helper()
	req.Stream = f.id
	view, err := f.Look(f.ctx, req)
	f.ok(err)
	return view
}

// promoted stands for the reader that a promotion has placed.
var promoted = protocol.RunReader{Deferred: true}

// requirePinned requires that the records from an offset on can be replayed.
func (f *fixture) requirePinned(from int64, want string) {
	f.t.Helper()
	f.andReopened(func() {
		require.Equal(f.t, want, words(f.records(streambed.ReadRequest{Start: streambed.At(from), Pinned: true})))
	})
}

var lookChecks = []check{
	{"SeeAllThatWasAcknowledged", func(t *testing.T, f *fixture) {
		require.Equal(t, protocol.View{At: f.at(0)}, f.look())
		f.put("p", 1, 0, "a b")
		_, err := f.try("p", 2, 0)
		f.ok(err)
		f.ok(f.Truncate(f.ctx, f.id, 1))
		f.andReopened(func() {
			at := f.afterNotices(2, 1)
			require.Equal(t, protocol.View{At: at, Base: 1, Digest: f.digest(2)}, f.look())
		})
	}},
	{"WaitForEveryStage", func(t *testing.T, f *fixture) {
		f.watch(1, protocol.RunReader{})
		f.stage(task("other", 1), publish(""))
		require.ErrorIs(t, second(f.Look(f.ctx, protocol.LookRequest{Stream: f.id, Run: "r"})), protocol.ErrEarlierStage)
		f.ok(f.Drop(f.ctx, f.id, task("other", 1)))
		f.look()
	}},
	{"RefuseWhatNoRunAsks", func(t *testing.T, f *fixture) {
		for _, req := range []protocol.LookRequest{
			{}, {Run: "r", Seen: f.at(-1)},
			{Run: "r", Readers: []protocol.RunReader{{Start: streambed.Last(-1)}}}, {Run: "r", Readers: []protocol.RunReader{{Topics: []string{""}}}},
		} {
			req.Stream = f.id
			require.ErrorIs(t, second(f.Look(f.ctx, req)), streambed.ErrInvalid)
		}
	}},
	{"PlaceReadersThatAreNotDeferred", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "x:a x:b y:c")
		view := f.look(
			protocol.RunReader{ID: 1, Start: streambed.End(), Published: 5}, protocol.RunReader{ID: 2, Deferred: true},
			protocol.RunReader{ID: 3, Start: streambed.Last(1), Topics: []string{"x"}},
		)
		require.Equal(t, []protocol.Place{{Reader: 1, From: f.at(3), End: 3}, {Reader: 3, From: f.at(1), End: 3}}, view.Places)
	}},
	{"KeepThePlacesOfAPromotion", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "x:a x:b y:c")
		f.ok(f.Truncate(f.ctx, f.id, 1))
		x := []string{"x"}
		readers := []protocol.RunReader{
			{ID: 0}, {ID: 1, Start: streambed.End()}, {ID: 2, Start: streambed.End(), Published: 1, Deferred: true},
			{ID: 3, Start: streambed.Last(1), Topics: x}, {ID: 4, Start: streambed.Last(1), Topics: x, Published: 2},
			{ID: 5, Start: streambed.Last(2), Published: 1}, {ID: 6, Start: streambed.After(f.at(2))},
		}
		f.commit(task("r", 1), protocol.Effects{Entries: entries("x:d y:e"), Watch: watching(readers...)})
		f.put("p", 1, 3, "x:f")
		var want []protocol.Place
		for i, from := range []int64{1, 3, 4, 1, 3, 2, 2} {
			want = append(want, protocol.Place{Reader: i, From: f.at(from), Base: 1, End: int64(3 + readers[i].Published)})
			readers[i].Published = 0
		}
		f.reopen()
		f.watch(2, readers...)
		require.Equal(t, want, f.look(readers...).Places)
		other := f.lookFor(protocol.LookRequest{Run: "other", Readers: readers[1:3]})
		require.Equal(t, []protocol.Place{{Reader: 1, From: f.at(6), Base: 1, End: 6}}, other.Places, "they are one run's")
	}},
	{"SayWhyAStartIsBad", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.ok(f.Truncate(f.ctx, f.id, 1))
		foreign := f.create(streambed.Name{ID: "other"}).Latest
		places := f.look(protocol.RunReader{Start: streambed.At(0)}, protocol.RunReader{ID: 1, Start: streambed.At(2)}, protocol.RunReader{ID: 2, Start: streambed.After(foreign)}).Places
		require.Equal(t, &streambed.TruncatedError{Offset: 0, Base: 1}, places[0].Err(f.id))
		require.Equal(t, &streambed.BeyondEndError{Offset: 2, End: 1}, places[1].Err(f.id))
		require.ErrorIs(t, places[2].Err(f.id), streambed.ErrForeignCursor)
	}},
	{"HoldWhatTheyShowUntilAPromotion", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.put("p", 1, 1, "b")
		f.look(protocol.RunReader{Start: streambed.At(1)})
		f.look()
		f.stage(task("r", 1), publish(""))
		f.ok(f.Drop(f.ctx, f.id, task("r", 1)))
		f.ok(f.Truncate(f.ctx, f.id, 2))
		f.awaitReclaim(f.at(0))
		f.requirePinned(1, "b")
		f.commit(task("r", 2), publish(""))
		f.awaitReclaim(f.at(1))
	}},
	{"HoldThoughAnotherRunWatches", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.put("p", 1, 1, "b")
		f.commit(task("q", 1), protocol.Effects{Watch: watching(protocol.RunReader{})})
		f.look(protocol.RunReader{Start: streambed.At(1)})
		f.ok(f.Truncate(f.ctx, f.id, 2))
		f.begin("r", nil)
		f.awaitReclaim(f.at(0))
		f.requirePinned(1, "b")
	}},
	{"PinForAReaderThatClosesInTheSameTask", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		effects := seeing(f.look(protocol.RunReader{}))
		effects.Watch.Readers = nil
		f.put("p", 1, 1, "b")
		f.ok(f.Truncate(f.ctx, f.id, 2))
		f.commit(task("r", 1), effects)
		f.awaitReclaim(f.at(1))
		page, err := f.pinned(f.at(0))
		f.ok(err)
		require.Equal(t, "a", words(page.Records))
	}},
	{"TellAResetRunWhatWasLost", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		seen := f.look(protocol.RunReader{})
		f.commit(task("q", 1), seeing(seen))
		f.commit(task("q", 2), protocol.Effects{Entries: entries("b c"), EndsRun: true, Truncate: 3})
		f.awaitReclaim(f.at(1))
		f.begin("r", resetOf("q", task("q", 1)))
		require.Zero(t, f.lookFor(protocol.LookRequest{Run: "r", Seen: seen.At}).Lost, "no reader stands there")
		req := protocol.LookRequest{Run: "r", Seen: seen.At, Reading: true}
		require.Equal(t, protocol.Range{From: 1, To: 3}, f.lookFor(req).Lost)
		f.commit(task("r", 2), seeing(seen))
		require.True(t, f.status().Behind)
		view := f.lookFor(req)
		require.Equal(t, protocol.Range{From: 1, To: 3}, view.Lost)
		req.Seen = view.At
		require.Zero(t, f.lookFor(req).Lost)
	}},
}
