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

func retrying(run, words string) protocol.Effects {
	return protocol.Effects{Entries: entries(words), Replaces: &protocol.Replacement{Run: run}}
}

func resetting(run string, kept streambed.Task, words string) protocol.Effects {
	kept.Run = ""
	return protocol.Effects{Entries: entries(words), Replaces: &protocol.Replacement{Run: run, Reset: true, Kept: kept}}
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
		f.commit(task("c", 1), retrying("b", "c"))
		f.commit(task("c", 1), retrying("b", "c"))
		// Run d promoted no task.
		f.commit(task("e", 1), retrying("d", "e"))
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
		f.commit(task("b", 3), resetting("a", task("a", 2), "d"))
		require.Empty(t, f.info().Closed)
		require.Zero(t, f.info().ClosedAt)
		// The kept task is in the part that b shares with a.
		f.commit(task("c", 2), resetting("b", task("a", 1), "e"))
		f.commit(task("d", 1), resetting("c", streambed.Task{}, "f"))
		f.andReopened(func() {
			require.Equal(t, "a b c !2 d !3 e !4 f", f.all())
			require.Equal(t, []int64{2, 1, 0}, f.replacedFrom())
			require.Equal(t, "a[0,3) b[3,4)<a c[4,5)<b", f.runs())
		})
	}},
	{"ReplaceOnlyAnotherRun", func(t *testing.T, f *fixture) {
		for _, run := range []string{"", "a", "\xff"} {
			require.ErrorIs(t, f.Stage(f.ctx, f.id, task("a", 1), retrying(run, "")), streambed.ErrInvalid, "%q", run)
		}
	}},
	{"GoOnAfterAClose", func(t *testing.T, f *fixture) {
		f.commit(task("a", 1), publish("a"))
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Ended))
		f.commit(task("a", 2), publish("b"))
		require.Equal(t, "a[0,2)", f.runs())
		f.ok(f.Reconcile(f.ctx, f.id, f.info().Generation, ""))
		f.commit(task("a", 3), publish("c"))
		require.Equal(t, []any{"a", int64(0), ""}, []any{f.info().Run, f.info().RunFrom, f.runs()})
		f.commit(task("b", 1), retrying("a", ""))
		require.Equal(t, []int64{0}, f.replacedFrom())
	}},
}
