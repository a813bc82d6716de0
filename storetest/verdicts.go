package storetest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// resolve applies verdicts, and then again, which must add nothing.
func (f *fixture) resolve(verdicts ...protocol.Verdict) {
	f.t.Helper()
	f.ok(f.Resolve(f.ctx, f.id, verdicts))
	once := f.info()
	f.ok(f.Resolve(f.ctx, f.id, verdicts))
	require.Equal(f.t, once, f.info())
}

func requireAborted(t *testing.T, outcome streambed.Outcome, err error) {
	t.Helper()
	require.Equal(t, &streambed.AbortedError{Producer: "p", Outcome: outcome}, as[*streambed.AbortedError](t, err))
}

var verdictChecks = []check{
	{"OfSuccessWriteAndFenceNothing", func(t *testing.T, f *fixture) {
		f.attempt(1, 100, 0)
		f.put("p", 1, 0, "a")
		f.resolve(protocol.Verdict{Producer: "p", Started: 100}, protocol.Verdict{Producer: "p"})
		f.put("p", 1, 1, "b")
		require.Equal(t, "a b", f.story())
	}},
	{"OfFailureKeepTheRecordsAndEndTheProducer", func(t *testing.T, f *fixture) {
		f.attempt(2, 100, 0)
		landed := f.put("p", 2, 0, "a b")
		f.resolve(protocol.Verdict{Producer: "p", Started: 100, Outcome: streambed.TimedOut})
		f.andReopened(func() {
			f.resolve(protocol.Verdict{Producer: "p", Started: 200, Outcome: streambed.Failed})
			require.Equal(t, landed, f.put("p", 2, 0, "a b"), "a repeat")
			requireAborted(t, streambed.TimedOut, f.refusal("p", 2, 1, "b c"))
			requireAborted(t, streambed.TimedOut, f.refusal("p", 3, 0, "c"))
			requireAborted(t, streambed.TimedOut, f.refusal("p", 3, 0, ""))
			requireAborted(t, streambed.TimedOut, second(f.tryAttempt(2, 100, 0)))
			requireAborted(t, streambed.TimedOut, second(f.tryAttempt(3, 200, 0)))
			requireAborted(t, streambed.TimedOut, second(f.Write(f.ctx, streambed.WriteRequest{Stream: f.id, Producer: "p", Attempt: 3, Entries: entries("c")})))
			// AbortedError would say that this append had never landed, which the store cannot know.
			requireStale(t, f.refusal("p", 1, 0, "old"))
			require.Equal(t, "a b !p2:timed-out", f.story())
			stands, err := f.DescribeProducer(f.ctx, f.id, "p")
			f.ok(err)
			require.Equal(t, streambed.ProducerInfo{Attempt: 2, Next: 2, Ended: streambed.TimedOut}, stands)
		})
	}},
	{"OfFailureWriteANoticeOnlyIfThereWasARecord", func(t *testing.T, f *fixture) {
		f.attempt(1, 100, 0)
		f.put("q", 1, 0, "a")
		f.put("q", 2, 0, "")
		f.reopen()
		f.resolve(protocol.Verdict{Producer: "p", Outcome: streambed.Canceled}, protocol.Verdict{Producer: "q", Outcome: streambed.Failed})
		requireAborted(t, streambed.Canceled, f.refusal("p", 1, 0, "late"))
		require.Equal(t, "a !q2@0 !q2:failed", f.story())
	}},
	{"OnAnAttemptThatWroteNothingTakeBackTheRest", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "kept")
		f.attempt(2, 100, 1)
		f.put("p", 2, 0, "draft")
		f.resolve(protocol.Verdict{Producer: "p", Started: 300})
		f.andReopened(func() {
			requireStale(t, f.refusal("p", 2, 1, "late"))
			requireStale(t, second(f.tryAttempt(2, 100, 0)))
			requireStale(t, second(f.tryAttempt(3, 200, 0)))
			require.Equal(t, "kept draft !p3@0", f.story())
		})
	}},
	{"OnAFailedAttemptThatWroteNothingSayBoth", func(t *testing.T, f *fixture) {
		f.attempt(1, 100, 0)
		f.put("p", 1, 0, "draft")
		f.resolve(protocol.Verdict{Producer: "p", Started: 200, Outcome: streambed.Failed})
		require.Equal(t, "draft !p2@0 !p2:failed", f.story())
	}},
	{"OnAnEarlierAttemptFenceTheLaterOne", func(t *testing.T, f *fixture) {
		f.attempt(1, 200, 0)
		f.put("p", 1, 0, "draft")
		f.resolve(protocol.Verdict{Producer: "p", Started: 100})
		f.andReopened(func() {
			requireStale(t, second(f.tryAttempt(1, 200, 0)))
			require.Equal(t, "draft !p2@0", f.story())
		})
	}},
	{"TakeNothingBackFromAnAttemptWithNoStartTime", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.resolve(protocol.Verdict{Producer: "p", Started: 100})
		require.Equal(t, "a", f.story())
	}},
	{"ThatAreVoidTakeBackAll", func(t *testing.T, f *fixture) {
		f.put("q", 1, 0, "x")
		f.put("p", 1, 0, "a b")
		f.attempt(2, 100, 2)
		landed := f.put("p", 2, 0, "c")
		f.resolve(protocol.Verdict{Producer: "q", Outcome: streambed.Failed}, protocol.Verdict{Producer: "q", Void: true})
		f.resolve(protocol.Verdict{Producer: "p", Started: 100})
		f.andReopened(func() {
			f.resolve(protocol.Verdict{Producer: "p", Outcome: streambed.Failed, Void: true})
			require.Equal(t, landed, f.put("p", 2, 0, "c"), "a repeat")
			requireAborted(t, streambed.Ended, f.refusal("p", 2, 1, "late"))
			require.Equal(t, streambed.Ended, as[*streambed.AbortedError](t, f.refusal("q", 1, 1, "late")).Outcome)
			require.Equal(t, "x a b !p2@2 c !q1:failed !q2@0 !p3@1", f.story())
		})
	}},
	{"LeaveOtherProducersAlone", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.resolve(protocol.Verdict{Producer: "p", Target: streambed.StreamID{1}, Void: true}, protocol.Verdict{Producer: "unknown", Void: true})
		f.put("p", 1, 1, "b")
		f.put("unknown", 1, 0, "c")
		f.resolve(protocol.Verdict{Producer: "p", Target: f.id, Void: true})
		require.Equal(t, "a b c !p2@0", f.story())
	}},
	{"FenceAProducerThatIsListedAndHasNotBegun", func(t *testing.T, f *fixture) {
		f.addWork(protocol.Work{Producer: "p"}, protocol.Work{Producer: "q"}, protocol.Work{Producer: "pointer", Home: streambed.StreamID{1}})
		f.resolve(
			protocol.Verdict{Producer: "p", Outcome: streambed.Canceled}, protocol.Verdict{Producer: "q", Started: 200},
			protocol.Verdict{Producer: "pointer", Void: true},
		)
		f.andReopened(func() {
			requireAborted(t, streambed.Canceled, second(f.tryAttempt(1, 100, 0)))
			requireStale(t, second(f.BeginAttempt(f.ctx, protocol.AttemptRequest{Stream: f.id, Producer: "q", Attempt: 1, Started: 100})))
		})
		f.put("pointer", 1, 0, "a")
		require.Equal(t, "a", f.story())
	}},
	{"ApplyToAClosedStream", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Terminated))
		f.resolve(protocol.Verdict{Producer: "p", Outcome: streambed.Ended})
		require.Equal(t, []any{"a !p1:ended", streambed.Terminated}, []any{f.story(), f.info().Closed})
	}},
	{"GiveANoticeThatComesOnceToEveryReader", func(t *testing.T, f *fixture) {
		live := f.follow(f.ctx, streambed.ReadRequest{Topics: []string{"absent"}})
		f.put("p", 1, 0, "a")
		f.put("q", 1, 0, "b")
		f.resolve(protocol.Verdict{Producer: "p", Outcome: streambed.Canceled}, protocol.Verdict{Producer: "q", Outcome: streambed.Failed})
		f.put("r", 1, 0, "c")
		require.Equal(t, "!p1:canceled !q1:failed", live.take(2))
		f.andReopened(func() {
			records := f.records(streambed.ReadRequest{Limit: 1})
			require.Equal(t, "a b !p1:canceled !q1:failed c", words(records))
			require.Equal(t, f.afterNotices(2, 2), records[3].Cursor(f.id))
			require.Equal(t, streambed.Entry{Kind: streambed.Aborted, Body: []byte("failed")}, records[3].Entry)
			require.Empty(t, records[0].Outcome())
			for i := range records {
				require.Equal(t, words(records[i+1:]), f.from(streambed.After(records[i].Cursor(f.id))))
			}
		})
		require.ErrorIs(t, second(f.try("r", 1, 1, streambed.Entry{Kind: streambed.Aborted})), streambed.ErrInvalid)
	}},
	{"OfATaskApplyAtPromotionBeforeItsEntries", func(t *testing.T, f *fixture) {
		f.addWork(protocol.Work{Producer: "p"})
		f.put("p", 1, 0, "a")
		canceled := []protocol.Verdict{{Producer: "p", Outcome: streambed.Canceled}}
		f.stage(task("a", 1), protocol.Effects{Verdicts: canceled})
		f.ok(f.Drop(f.ctx, f.id, task("a", 1)))
		f.stage(task("a", 2), protocol.Effects{Verdicts: canceled, Entries: entries("next"), Close: streambed.Completed})
		f.put("p", 1, 1, "b")
		f.reopen()
		f.andReopened(func() {
			require.Equal(t, protocol.Receipt{From: 2, To: 3}, f.promote(task("a", 2)))
			requireAborted(t, streambed.Canceled, f.refusal("p", 1, 2, "late"))
			require.Equal(t, "a b !p1:canceled next", f.story())
			require.Zero(t, f.info().OpenWork)
		})
	}},
	{"AreRefusedWhole", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		void := protocol.Verdict{Producer: "p", Void: true}
		for _, bad := range []protocol.Verdict{{}, {Producer: "p", Outcome: "lost"}, {Producer: "p", Outcome: streambed.Completed}, {Producer: "p", Started: -1}} {
			verdicts := []protocol.Verdict{void, bad}
			require.ErrorIs(t, f.Resolve(f.ctx, f.id, verdicts), streambed.ErrInvalid, "%+v", bad)
			require.ErrorIs(t, f.Stage(f.ctx, f.id, task("a", 1), protocol.Effects{Verdicts: verdicts}), streambed.ErrInvalid, "%+v", bad)
		}
		many := slices.Repeat([]protocol.Verdict{void}, protocol.MaxVerdicts+1)
		require.ErrorAs(t, f.Resolve(f.ctx, f.id, many), new(*streambed.LimitError))
		require.ErrorAs(t, f.Stage(f.ctx, f.id, task("a", 1), protocol.Effects{Verdicts: many}), new(*streambed.LimitError))
		require.Equal(t, "a", f.story())
		f.commit(task("a", 1), protocol.Effects{Verdicts: many[1:]})
		require.Equal(t, "a !p2@0", f.story())
	}},
}
