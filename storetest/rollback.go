package storetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// rollbackTo keeps a task, and loses all after it.
func (f *fixture) rollbackTo(kept streambed.Task) protocol.Rollback {
	info := f.info()
	return protocol.Rollback{Generation: info.Generation, From: info.Progress, To: streambed.Progress{Run: kept.Run, Task: kept.ID, Started: kept.Started}}
}

func (f *fixture) rollBack(kept streambed.Task) {
	f.t.Helper()
	f.ok(f.RollBack(f.ctx, f.id, f.rollbackTo(kept)))
}

var rollbackChecks = []check{
	{"SupersedesTheLostTasks", func(t *testing.T, f *fixture) {
		f.commit(task("a", 3), publish("kept"))
		f.put("p", 1, 0, "outside")
		f.commit(task("a", 7), publish("lost"))
		f.watch(11, protocol.RunReader{ID: 1})
		f.rollBack(task("a", 3))
		f.andReopened(func() {
			info := f.info()
			require.Equal(t, []any{"a", "", "a/3"}, []any{info.Run, info.Watcher, info.Progress.Task})
			require.Equal(t, []int64{2}, f.replacedFrom())
		})
		require.ErrorIs(t, second(f.Promote(f.ctx, f.id, task("a", 7))), protocol.ErrNoStage)
		f.commit(task("a", 7), publish("again"))
		require.Equal(t, "kept outside lost !2 again", f.all())
	}},
	{"OfTasksWithNoRecordsWritesNoNotice", func(t *testing.T, f *fixture) {
		f.commit(task("a", 3), publish("kept"))
		f.watch(7, protocol.RunReader{ID: 1})
		f.rollBack(task("a", 3))
		require.Equal(t, "kept", f.all())
	}},
	{"CrossesRunsAndTheClose", func(t *testing.T, f *fixture) {
		f.commit(task("a", 3), publish("first"))
		f.commit(task("b", 3), publish("kept"))
		f.commit(task("b", 7), protocol.Effects{EndsRun: true, Entries: entries("lost")})
		f.commit(task("c", 3), protocol.Effects{Close: streambed.Completed, Entries: entries("lost")})
		f.rollBack(task("b", 3))
		info := f.info()
		require.Equal(t, []any{"b", int64(1), streambed.Outcome("")}, []any{info.Run, info.RunFrom, info.Closed})
		require.Equal(t, []int64{2}, f.replacedFrom())

		// The lost run is not taken back a second time, with what came after it.
		f.commit(task("b", 8), protocol.Effects{EndsRun: true, Entries: entries("again")})
		f.commit(task("d", 3), publish("lost"))
		f.rollBack(task("b", 8))
		require.Equal(t, []int64{2, 5}, f.replacedFrom())
	}},
	{"UndoesTruncationsAndThePolicy", func(t *testing.T, f *fixture) {
		f.commit(task("a", 3), protocol.Effects{Entries: entries("a b c d"), Truncate: 1})
		f.commit(task("a", 5), protocol.Effects{Watch: &protocol.Watch{Seen: f.info().Latest, Readers: []protocol.RunReader{{ID: 1, Placed: true}}}})
		f.commit(task("a", 7), protocol.Effects{Truncate: 2})
		f.commit(task("a", 11), protocol.Effects{Policy: &streambed.Policy{MaxRecords: 1}})
		f.rollBack(task("a", 5))
		f.andReopened(func() {
			require.Equal(t, "b c d", f.all())
			require.Zero(t, f.info().Policy)
		})
	}},
	{"KeepsATruncationFromOutside", func(t *testing.T, f *fixture) {
		f.commit(task("a", 3), publish("a b c"))
		f.commit(task("a", 7), protocol.Effects{Truncate: 1})
		f.ok(f.Truncate(f.ctx, f.id, 2))
		f.rollBack(task("a", 3))
		require.Equal(t, "c", f.all())
	}},
	{"IsRefusedOnceTheStreamHasMoved", func(t *testing.T, f *fixture) {
		f.commit(task("a", 3), publish("a"))
		stale := f.rollbackTo(streambed.Task{Run: "a"})
		f.stage(task("a", 7), publish("b"))
		require.ErrorIs(t, f.RollBack(f.ctx, f.id, stale), protocol.ErrEarlierStage)
		f.promote(task("a", 7))
		require.ErrorIs(t, f.RollBack(f.ctx, f.id, stale), protocol.ErrMoved)
		require.ErrorIs(t, f.RollBack(f.ctx, f.id, protocol.Rollback{}), streambed.ErrInvalid)
		require.Equal(t, "a b", f.all())
	}},
	{"ATaskBehindTheStreamIsRefused", func(t *testing.T, f *fixture) {
		try := func(run string, since int64) error {
			next := task(run, 99)
			_, lookErr := f.Look(f.ctx, protocol.LookRequest{Stream: f.id, Run: run, Since: since})
			err := f.Stage(f.ctx, f.id, next, protocol.Effects{Since: since})
			require.Equal(t, err == nil, lookErr == nil)
			f.ok(f.Drop(f.ctx, f.id, next))
			return err
		}
		f.commit(task("a", 7), publish("a"))
		require.ErrorIs(t, try("a", 7), protocol.ErrMoved)
		f.ok(try("a", 8))
		f.ok(try("b", 1))
		f.commit(task("b", 3), publish("b"))
		require.ErrorIs(t, try("a", 8), protocol.ErrMoved)
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Terminated))
		require.ErrorIs(t, try("b", 4), protocol.ErrMoved)
	}},
	{"UndoneVerdictsLiftTheFence", func(t *testing.T, f *fixture) {
		f.begin("a", nil)
		f.addWork(protocol.Work{Producer: "p", Workflow: "w", Run: "a", Scheduled: 50})
		f.attempt(1, 100, 0)
		f.put("p", 1, 0, "a")
		f.resolve(protocol.Verdict{Producer: "p", Outcome: streambed.Canceled, At: 150})
		require.Equal(t, int64(150), f.info().Progress.Event)
		f.resolve(protocol.Verdict{Producer: "p", Undo: true})
		require.Equal(t, 1, f.info().OpenWork)
		f.put("p", f.attempt(1, 200, 0), 0, "b")
		f.resolve(protocol.Verdict{Producer: "p", Undo: true, Void: true})
		f.put("p", f.attempt(1, 300, 0), 0, "c")
		require.Equal(t, "a !p1:canceled !p2 b !p3 c", f.all())
	}},
}

var lossChecks = []check{
	{"IsDeclaredForGood", func(t *testing.T, f *fixture) {
		const lost, other = "Zk3Qx9rT1aE", "Ak3Qx9rT1aE"
		f.ok(streambed.DeclareLost(f.ctx, f, lost))
		f.andReopened(func() {
			for id, want := range map[streambed.StoreID]bool{lost: true, other: false} {
				is, err := streambed.IsLost(f.ctx, f, id)
				f.ok(err)
				require.Equal(t, want, is)
			}
			f.ok(streambed.DeclareLost(f.ctx, f, lost))
		})
		require.ErrorIs(t, streambed.DeclareLost(f.ctx, f, f.ID()), streambed.ErrInvalid)
		require.ErrorIs(t, streambed.DeclareLost(f.ctx, f, ""), streambed.ErrInvalid)
	}},
	{"BeginsAStreamWithAGap", func(t *testing.T, f *fixture) {
		old := f.put("p", 1, 0, "a b c")
		name := streambed.Name{Owner: streambed.OwnerWorkflow, ID: "w", Run: "a"}
		for range 2 {
			info, err := f.Create(f.ctx, name, streambed.CreateOptions{AfterLoss: true})
			f.ok(err)
			f.id = info.ID
		}
		f.put("p", 1, 0, "d")
		f.andReopened(func() {
			for _, start := range []streambed.Start{streambed.Beginning(), streambed.After(old)} {
				records := f.records(streambed.ReadRequest{Start: start, Limit: 1})
				require.Len(t, records, 2)
				require.True(t, records[0].IsLoss())
				require.Equal(t, "d", f.from(streambed.After(records[0].Cursor(f.id))))
			}
		})
		later := f.create(streambed.Name{ID: "later"})
		require.ErrorIs(t, f.readError(streambed.After(later.Latest)), streambed.ErrForeignCursor)
	}},
}
