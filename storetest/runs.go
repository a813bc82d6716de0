package storetest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// runs describes the ended runs, each as its id and offsets, and after "<" the run that it was reset from.
func (f *fixture) runs() string {
	f.t.Helper()
	runs, err := f.Runs(f.ctx, f.id, "", 1000)
	f.ok(err)
	list := make([]string, len(runs))
	for i, run := range runs {
		require.False(f.t, run.Ended.IsZero())
		list[i] = strings.TrimSuffix(fmt.Sprintf("%s[%d,%d)<%s", run.ID, run.From, run.To, run.ResetFrom), "<")
	}
	return strings.Join(list, " ")
}

// replacedFrom returns the From of every notice.
func (f *fixture) replacedFrom() (offsets []int64) {
	for _, r := range f.records(streambed.ReadRequest{}) {
		if r.Kind == streambed.Superseded {
			offsets = append(offsets, r.From)
		}
	}
	return offsets
}

func retryOf(run string) *protocol.Replacement { return &protocol.Replacement{Run: run} }

func resetOf(run string, kept streambed.Task) *protocol.Replacement {
	kept.Run = ""
	return &protocol.Replacement{Run: run, Reset: true, Kept: kept}
}

func (f *fixture) tryBegin(run string, replaces *protocol.Replacement) error {
	return f.BeginRun(f.ctx, f.id, f.info().Generation, run, replaces)
}

func (f *fixture) begin(run string, replaces *protocol.Replacement) {
	f.t.Helper()
	f.ok(f.tryBegin(run, replaces))
}

var runChecks = []check{
	{"ShareOutTheOffsets", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "early")
		f.commit(task("a", 1), publish("a"))
		require.Equal(t, []any{"a", int64(0), ""}, []any{f.info().Run, f.info().RunFrom, f.runs()})
		f.commit(task("a", 2), protocol.Effects{Entries: entries("b"), EndsRun: true})
		f.put("p", 1, 1, "between")
		require.Equal(t, []any{"", int64(3)}, []any{f.info().Run, f.info().RunFrom})
		f.commit(task("b", 1), publish("c"))
		f.commit(task("c", 1), publish("d"))
		f.andReopened(func() {
			require.Equal(t, "a[0,3) b[3,5)", f.runs())
			require.Equal(t, []any{"c", int64(5)}, []any{f.info().Run, f.info().RunFrom})
			require.Equal(t, "early a b between c d", f.all())
		})
		for from, want := range map[string]string{"": "a", "a": "a", "a\x00": "b"} {
			runs, err := f.Runs(f.ctx, f.id, from, 1)
			f.ok(err)
			require.Len(t, runs, 1)
			require.Equal(t, want, runs[0].ID)
		}
	}},
	{"AnAttemptReplacesTheOneBefore", func(t *testing.T, f *fixture) {
		f.put("q", 1, 0, "a")
		f.put("p", 1, 0, "b c")
		f.put("p", 2, 0, "d")
		f.put("p", 3, 0, "e")
		f.andReopened(func() { require.Equal(t, []int64{1, 3}, f.replacedFrom()) })
	}},
	{"ARetryReplacesAllOfOne", func(t *testing.T, f *fixture) {
		f.commit(task("a", 1), protocol.Effects{Entries: entries("a"), EndsRun: true})
		f.commit(task("b", 1), publish("b"))
		f.begin("c", retryOf("b"))
		f.commit(task("c", 1), publish("c"))
		f.begin("c", retryOf("b"))
		f.commit(task("c", 1), publish("c"))
		// Run d promoted no task.
		f.begin("e", retryOf("d"))
		f.commit(task("e", 1), publish("e"))
		f.andReopened(func() {
			require.Equal(t, "a b !2 c !3 e", f.all())
			require.Equal(t, []int64{1, 3}, f.replacedFrom())
			last := f.records(streambed.ReadRequest{Start: streambed.Last(1)})[1]
			require.Equal(t, []int64{3, 0}, []int64{last.Attempt, last.Sequence})
		})
	}},
	{"AResetReplacesWhatFollowsTheKeptTask", func(t *testing.T, f *fixture) {
		f.commit(task("a", 1), publish("a"))
		f.commit(task("a", 2), publish("b"))
		f.commit(task("a", 3), protocol.Effects{Entries: entries("c"), Close: streambed.Completed})
		f.begin("b", resetOf("a", task("a", 2)))
		f.commit(task("b", 3), publish("d"))
		require.Empty(t, f.info().Closed)
		require.Zero(t, f.info().ClosedAt)
		// The kept task is in the part that b shares with a.
		f.begin("c", resetOf("b", task("a", 1)))
		f.commit(task("c", 2), publish("e"))
		f.begin("d", resetOf("c", streambed.Task{}))
		f.commit(task("d", 1), publish("f"))
		f.andReopened(func() {
			require.Equal(t, "a b c !2 d !3 e !4 f", f.all())
			require.Equal(t, []int64{2, 1, 0}, f.replacedFrom())
			require.Equal(t, "a[0,3) b[3,4)<a c[4,5)<b", f.runs())
		})
	}},
	{"ReplaceOnlyAnotherRun", func(t *testing.T, f *fixture) {
		for _, run := range []string{"", "a", "\xff"} {
			require.ErrorIs(t, f.tryBegin("a", retryOf(run)), streambed.ErrInvalid, "%q", run)
		}
	}},
	{"BeginWithoutATask", func(t *testing.T, f *fixture) {
		require.ErrorIs(t, f.tryBegin("", nil), streambed.ErrInvalid)
		stale := f.info().Generation
		f.begin("a", nil)
		require.ErrorIs(t, f.BeginRun(f.ctx, f.id, stale, "b", nil), protocol.ErrMoved)
		f.stage(task("a", 1), publish("a"))
		require.ErrorIs(t, f.tryBegin("b", retryOf("a")), protocol.ErrEarlierStage)
		f.ok(f.BeginRun(f.ctx, f.id, stale, "a", nil))
		f.promote(task("a", 1))
		f.begin("b", retryOf("a"))
		f.andReopened(func() { require.Equal(t, []string{"b", "a[0,1)", "a !2"}, []string{f.info().Run, f.runs(), f.all()}) })
	}},
	{"ReplaceAnotherOnlyOnce", func(t *testing.T, f *fixture) {
		f.commit(task("a", 1), publish("a"))
		f.begin("b", retryOf("a"))
		f.commit(task("b", 1), protocol.Effects{Entries: entries("b"), Close: streambed.Completed})
		f.begin("b", retryOf("a"))
		require.Equal(t, []any{"a !2 b", streambed.Completed, ""}, []any{f.all(), f.info().Closed, f.info().Run})
	}},
	{"GoOnAfterAClose", func(t *testing.T, f *fixture) {
		f.commit(task("a", 1), publish("a"))
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Ended))
		f.commit(task("a", 2), publish("b"))
		require.Equal(t, "a[0,2)", f.runs())
		f.ok(f.Reconcile(f.ctx, f.id, f.info().Generation, ""))
		f.commit(task("a", 3), publish("c"))
		require.Equal(t, []any{"a", int64(0), ""}, []any{f.info().Run, f.info().RunFrom, f.runs()})
		f.begin("b", retryOf("a"))
		f.commit(task("b", 1), publish(""))
		require.Equal(t, []int64{0}, f.replacedFrom())
	}},
}
