package storetest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func watching(readers ...streambed.RunReader) *protocol.Watch {
	return &protocol.Watch{Readers: readers}
}

// acking is the task of a run that has handled wake, and has one reader.
func acking(wake streambed.Wake, topics ...string) protocol.Effects {
	return protocol.Effects{Watch: &protocol.Watch{
		Readers: []protocol.RunReader{{Topics: topics, Placed: true}}, Acked: wake.Number, Seen: wake.At,
	}}
}

// watch opens the readers of run "r".
func (f *fixture) watch(started int64, readers ...streambed.RunReader) {
	f.t.Helper()
	f.commit(task("r", started), protocol.Effects{Watch: watching(readers...)})
}

func (f *fixture) wake(req streambed.WakeRequest) streambed.Wake {
	f.t.Helper()
	req.Stream, req.Run = f.id, "r"
	wake, err := f.NextWake(f.ctx, req)
	f.ok(err)
	return wake
}

func (f *fixture) wakeError(run string) error {
	return second(f.NextWake(f.ctx, streambed.WakeRequest{Stream: f.id, Run: run}))
}

func (f *fixture) requireNoWake(after int64) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.ctx, moment)
	defer cancel()
	_, err := f.NextWake(ctx, streambed.WakeRequest{Stream: f.id, Run: "r", After: after})
	require.ErrorIs(f.t, err, context.DeadlineExceeded)
}

var now = streambed.WakeRequest{Now: true}

var wakeChecks = []check{
	{"OneIsUnacknowledgedAtATime", func(t *testing.T, f *fixture) {
		f.watch(1, protocol.RunReader{})
		require.Equal(t, "r", f.info().Watcher)
		f.requireNoWake(0)
		join := f.soon(func() error { return f.refusal("p", 1, 0, "a") })
		first := f.wake(streambed.WakeRequest{})
		join()
		require.Equal(t, streambed.Wake{Number: 1, At: f.at(1), Digest: f.digest(1), Places: []protocol.Place{{From: f.at(0)}}}, first)
		f.put("p", 1, 1, "b")
		f.andReopened(func() {
			require.Equal(t, first, f.wake(streambed.WakeRequest{}))
			f.requireNoWake(1)
		})
		f.stage(task("r", 2), acking(first))
		f.requireNoWake(1)
		defer f.soon(func() error { return second(f.Promote(f.ctx, f.id, task("r", 2))) })()
		next := f.wake(streambed.WakeRequest{After: 1})
		require.Equal(t, streambed.Wake{Number: 2, At: f.at(2), Digest: f.digest(2)}, next)
	}},
	{"NowWaitsForNothing", func(t *testing.T, f *fixture) {
		f.watch(1, protocol.RunReader{})
		require.Zero(t, f.wake(now))
		f.put("p", 1, 0, "a")
		first := f.wake(now)
		require.Equal(t, first, f.wake(streambed.WakeRequest{Now: true, After: 1}))
		f.put("p", 1, 1, "b")
		next := f.wake(now)
		require.Equal(t, streambed.Wake{Number: 2, At: f.at(2), Digest: f.digest(2), Places: first.Places}, next)
		f.commit(task("r", 2), acking(next))
		require.Zero(t, f.wake(now))
	}},
	{"OnlyItsTopicsAndNoticesWakeARun", func(t *testing.T, f *fixture) {
		f.watch(1, protocol.RunReader{Topics: []string{"x"}})
		f.put("p", 1, 0, "y:a")
		f.requireNoWake(0)
		f.put("p", 1, 1, "x:b y:c")
		first := f.wake(streambed.WakeRequest{})
		require.Equal(t, f.at(3), first.At)
		f.commit(task("r", 2), acking(first, "x"))
		f.put("p", 1, 3, "y:d")
		require.Zero(t, f.wake(now))
		f.put("p", 2, 0, "y:e")
		require.Equal(t, f.at(5), f.wake(streambed.WakeRequest{After: 1}).At)
	}},
	{"PlacesAreResolvedOnce", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "x:a x:b y:c")
		f.ok(f.Truncate(f.ctx, f.id, 1))
		x := []string{"x"}
		readers := []protocol.RunReader{
			{ID: 0}, {ID: 1, Start: streambed.End()}, {ID: 2, Start: streambed.End(), Published: 1},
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
		wake := f.wake(streambed.WakeRequest{})
		require.ElementsMatch(t, want, wake.Places)
		require.EqualValues(t, 1, wake.Base)
	}},
	{"ALaterReaderIsShownEarlierRecords", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.watch(1, protocol.RunReader{})
		effects := acking(f.wake(now))
		effects.Watch.Readers = append(effects.Watch.Readers, protocol.RunReader{ID: 1})
		f.commit(task("r", 2), effects)
		require.Equal(t, []protocol.Place{{Reader: 1, From: f.at(0), End: 1}}, f.wake(streambed.WakeRequest{After: 1}).Places)
	}},
	{"ABadStartWakesItsReader", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.ok(f.Truncate(f.ctx, f.id, 1))
		foreign := f.create(streambed.Name{ID: "other"}).Latest
		f.watch(1, protocol.RunReader{Start: streambed.At(0)}, protocol.RunReader{ID: 1, Start: streambed.At(2)}, protocol.RunReader{ID: 2, Start: streambed.After(foreign)})
		errs := map[int]error{}
		for _, place := range f.wake(streambed.WakeRequest{}).Places {
			errs[place.Reader] = place.Err(f.id)
		}
		require.Equal(t, &streambed.TruncatedError{Offset: 0, Base: 1}, errs[0])
		require.Equal(t, &streambed.BeyondEndError{Offset: 2, End: 1}, errs[1])
		require.ErrorIs(t, errs[2], streambed.ErrForeignCursor)
	}},
	{"NumbersCarryOnInALaterWatch", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.watch(1, protocol.RunReader{})
		require.EqualValues(t, 1, f.wake(now).Number)
		f.watch(2)
		f.reopen()
		f.watch(3, protocol.RunReader{ID: 1})
		require.EqualValues(t, 2, f.wake(streambed.WakeRequest{}).Number)
	}},
	{"AWatchEnds", func(t *testing.T, f *fixture) {
		for how, end := range map[string]func(){
			"no readers":  func() { f.watch(3) },
			"EndsRun":     func() { f.commit(task("r", 3), protocol.Effects{EndsRun: true}) },
			"another run": func() { f.commit(task("next", 1), protocol.Effects{}) },
			"EndWatch":    func() { f.ok(f.EndWatch(f.ctx, f.id, "r")) },
			"CloseStream": func() { f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed)) },
		} {
			f.id = f.create(streambed.Name{ID: how}).ID
			require.ErrorIs(t, f.wakeError("r"), protocol.ErrNotWatching)
			f.watch(1, protocol.RunReader{})
			f.commit(task("r", 2), protocol.Effects{})
			f.ok(f.EndWatch(f.ctx, f.id, "other"))
			require.ErrorIs(t, f.wakeError("other"), protocol.ErrNotWatching)
			require.Equal(t, "r", f.info().Watcher)
			waiting := make(chan error, 1)
			go func() { waiting <- f.wakeError("r") }()
			end()
			require.ErrorIs(t, <-waiting, protocol.ErrNotWatching, how)
			require.Empty(t, f.info().Watcher, how)
			require.Empty(t, f.pending(streambed.StreamID{}), how)
		}
	}},
	{"AWaitEndsWithTheStore", func(t *testing.T, f *fixture) {
		f.watch(1, protocol.RunReader{})
		defer f.soon(f.Close)()
		require.ErrorIs(t, f.wakeError("r"), streambed.ErrStoreClosed)
	}},
}
