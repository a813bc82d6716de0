package storetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/subagent"
	"github.com/streambed/streambed/protocol"
)

var childProducer = subagent.Producer("c", "child")

func childTask(started int64) streambed.Task {
	t := task("c", started)
	t.Workflow = "child"
	return t
}

// childSays returns the effects of a sub-agent's task whose History has its staged tasks up to an event.
func childSays(words string, lastStaged int64) protocol.Effects {
	return protocol.Effects{Entries: entries(words), Since: lastStaged + 1}
}

var subAgentChecks = []check{
	{"TasksArePromotedInTurnAndOnce", func(t *testing.T, f *fixture) {
		f.stage(task("r", 3), publish("a"))
		f.stage(childTask(3), childSays("b c", 0))
		require.ErrorIs(t, second(f.Promote(f.ctx, f.id, childTask(3))), protocol.ErrEarlierStage)
		f.reopen()
		require.Equal(t, "child", f.info().Stages[1].Workflow)
		f.promote(task("r", 3))
		before := f.info()
		require.Equal(t, protocol.Receipt{From: 1, To: 3}, f.promote(childTask(3)))
		require.Equal(t, protocol.Receipt{From: 1, To: 3}, f.commit(childTask(3), childSays("b c", 0)))
		f.commit(childTask(7), childSays("d", 3))
		f.andReopened(func() {
			require.Equal(t, "a b c d", f.all())
			last := f.records(streambed.ReadRequest{})[3]
			require.Equal(t, []any{"child", childProducer, int64(1), int64(2)}, []any{last.Workflow(), last.Producer, last.Attempt, last.Sequence})
			require.Equal(t, []any{before.Run, before.Progress}, []any{f.info().Run, f.info().Progress}, "the owner's run is as it was")
		})
	}},
	{"OnlyTheOwnerChangesTheStream", func(t *testing.T, f *fixture) {
		for _, effects := range []protocol.Effects{{Truncate: 1}, {Close: streambed.Completed}, {EndsRun: true}, {Policy: new(streambed.Policy)}} {
			require.ErrorIs(t, f.Stage(f.ctx, f.id, childTask(3), effects), streambed.ErrInvalid)
		}
	}},
	{"NoTaskLandsAfterTheClose", func(t *testing.T, f *fixture) {
		f.stage(childTask(3), childSays("a", 0))
		f.stage(task("r", 3), protocol.Effects{Close: streambed.Completed})
		require.ErrorIs(t, f.Stage(f.ctx, f.id, childTask(7), childSays("b", 3)), protocol.ErrEarlierStage)
		f.promote(childTask(3))
		f.promote(task("r", 3))
		require.ErrorIs(t, f.Stage(f.ctx, f.id, childTask(7), childSays("b", 3)), streambed.ErrStreamClosed)
		require.Equal(t, "a", f.all())
	}},
	{"ACloseThatWaitsTakesNoMoreStages", func(t *testing.T, f *fixture) {
		f.stage(childTask(3), childSays("a", 0))
		generation := f.info().Generation
		require.ErrorIs(t, f.Reconcile(f.ctx, f.id, generation, streambed.Terminated), protocol.ErrEarlierStage)
		f.andReopened(func() {
			require.ErrorIs(t, f.Stage(f.ctx, f.id, childTask(7), childSays("b", 3)), streambed.ErrStreamClosed)
		})
		f.promote(childTask(3))
		f.ok(f.Reconcile(f.ctx, f.id, generation, streambed.Terminated))
		f.ok(f.Reconcile(f.ctx, f.id, f.info().Generation, ""))
		f.commit(childTask(7), childSays("b", 3))
		require.Equal(t, "a b", f.all())
	}},
	{"AStageHoldsUpOnlyALookThatCouldFollowFromIt", func(t *testing.T, f *fixture) {
		f.stage(childTask(3), childSays("a", 0))
		req := protocol.LookRequest{Stream: f.id, Run: "r"}
		require.ErrorIs(t, second(f.Look(f.ctx, req)), protocol.ErrEarlierStage)
		req.Settled = true
		f.ok(second(f.Look(f.ctx, req)))
		f.begin("r", nil)
		f.stage(task("r", 3), publish("b"))
		require.ErrorIs(t, second(f.Look(f.ctx, req)), protocol.ErrEarlierStage)
	}},
	{"AReaderStartsWhereItsTaskLanded", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.commit(childTask(3), childSays("b c", 0))
		f.put("p", 1, 1, "d")
		home := f.create(streambed.Name{Owner: streambed.OwnerWorkflow, ID: "child", Run: "c"}).ID
		startOf := func(start streambed.Start, since int64) streambed.Cursor {
			readers := []protocol.RunReader{{ID: 1, Topics: []string{streambed.DefaultTopic}, Start: start, Published: 1, Deferred: true}}
			view, err := f.Look(f.ctx, protocol.LookRequest{Stream: f.id, Home: home, Run: "c", Since: since, Readers: readers})
			f.ok(err)
			return view.Places[0].From
		}
		require.Equal(t, f.at(2), startOf(streambed.End(), 3))
		require.Equal(t, f.at(1), startOf(streambed.Last(1), 3))
		require.Equal(t, f.at(0), startOf(streambed.Last(5), 3))
		require.Equal(t, f.at(4), startOf(streambed.End(), 7), "that task has no receipt")
	}},
	{"ARunIsMarkedEvenWithNoRecord", func(t *testing.T, f *fixture) {
		f.commit(childTask(3), protocol.Effects{})
		f.resolve(protocol.Verdict{Producer: childProducer, Outcome: streambed.Failed})
		records := f.records(streambed.ReadRequest{})
		require.Len(t, records, 1)
		require.Equal(t, []any{"child", streambed.Failed}, []any{records[0].Workflow(), records[0].Outcome()})
	}},
	{"AResetKeepsWhatIsBelowAnOffset", func(t *testing.T, f *fixture) {
		f.commit(childTask(3), childSays("a", 0))
		kept := f.commit(childTask(7), childSays("b", 3))
		f.commit(childTask(11), childSays("c", 7))
		for range 2 {
			f.resolve(protocol.Verdict{Producer: childProducer, Keep: kept.To})
		}
		require.Equal(t, "a b", f.from(streambed.Beginning().SkipSuperseded()))
		require.Len(t, f.records(streambed.ReadRequest{}), 4)
		f.resolve(protocol.Verdict{Producer: childProducer, Keep: kept.From})
		f.andReopened(func() { require.Equal(t, "a", f.from(streambed.Beginning().SkipSuperseded())) })
	}},
	{"ARunThatIsUndoneWritesNoMore", func(t *testing.T, f *fixture) {
		f.commit(childTask(3), childSays("a", 0))
		f.stage(childTask(7), childSays("b", 3))
		f.resolve(protocol.Verdict{Producer: childProducer, Void: true})
		f.promote(childTask(7))
		require.Equal(t, streambed.Ended, as[*streambed.AbortedError](t, f.Stage(f.ctx, f.id, childTask(11), childSays("c", 7))).Outcome)
		require.Equal(t, "a !"+childProducer+"2", f.all())
	}},
	{"APromotionSupersedesTheTasksThatTemporalHasLost", func(t *testing.T, f *fixture) {
		f.commit(childTask(3), childSays("a", 0))
		f.commit(childTask(7), childSays("lost", 3))
		f.commit(childTask(11), childSays("too", 7))
		again := childTask(7)
		again.ID = "again"
		f.commit(again, childSays("b", 3))
		f.commit(childTask(15), childSays("c", 7))
		f.andReopened(func() { require.Equal(t, "a lost too !"+childProducer+"2 b c", f.all()) })
		require.Equal(t, int64(1), f.records(streambed.ReadRequest{})[3].From)
	}},
}
