package storetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// fromLostFuture returns the cursor that the same place would have had, in a future that a restore has lost.
func fromLostFuture(c streambed.Cursor) streambed.Cursor {
	c.Epoch = ^c.Epoch
	return c
}

var epochChecks = []check{
	{"ALostCursorIsRefusedForEver", func(t *testing.T, f *fixture) {
		kept := f.put("p", 1, 0, "a")
		past := kept
		past.Offset++
		require.ErrorIs(t, f.readError(streambed.After(past)), streambed.ErrRolledBack, "before the stream has grown")
		lost := fromLostFuture(f.put("p", 1, 1, "X"))
		f.reopen()
		f.put("p", 1, 2, "Y Z")
		f.andReopened(func() {
			require.Equal(t, "X Y Z", f.from(streambed.After(kept)))
			require.ErrorIs(t, f.readError(streambed.After(lost)), streambed.ErrRolledBack)
		})
		f.ok(f.Truncate(f.ctx, f.id, 4))
		require.ErrorIs(t, f.readError(streambed.After(lost).SkipTruncated()), streambed.ErrRolledBack)
	}},
	{"ALostProducerOrRunIsRefused", func(t *testing.T, f *fixture) {
		kept := f.put("p", 1, 0, "a")
		req := streambed.AppendRequest{Stream: f.id, Producer: "p", Attempt: 1, Sequence: 1, Entries: entries("b"), After: fromLostFuture(kept)}
		_, err := f.Append(f.ctx, req)
		require.ErrorIs(t, err, streambed.ErrRolledBack)
		_, err = f.Look(f.ctx, protocol.LookRequest{Stream: f.id, Run: "r", Seen: req.After})
		require.ErrorIs(t, err, streambed.ErrRolledBack)
		require.ErrorIs(t, f.Stage(f.ctx, f.id, task("r", 3), protocol.Effects{Watch: &protocol.Watch{Seen: req.After}}), streambed.ErrRolledBack)
		place := f.look(protocol.RunReader{ID: 1, Start: streambed.After(req.After)}).Places[0]
		require.ErrorIs(t, place.Err(f.id), streambed.ErrRolledBack)

		req.After = kept
		_, err = f.Append(f.ctx, req)
		f.ok(err)
		require.Equal(t, "a b", f.from(streambed.Beginning()))
	}},
	{"LostRecordsHaveOneNotice", func(t *testing.T, f *fixture) {
		f.id = f.create(workflow("w", "a")).ID
		restart := f.info().Restart
		require.Equal(t, streambed.Restart{Epoch: f.presentEpoch(), New: true}, restart)
		for range 2 {
			f.ok(f.Review(f.ctx, f.id, protocol.Review{Lost: 7, Compared: ^restart.Epoch}))
		}
		require.Equal(t, restart, f.info().Restart, "a comparison from before a restart does not count")
		f.ok(f.Review(f.ctx, f.id, protocol.Review{Compared: restart.Epoch}))
		require.Zero(t, f.info().Restart)
		records := f.records(streambed.ReadRequest{})
		require.Len(t, records, 1)
		require.True(t, records[0].IsLoss())
	}},
	{"AComparisonGoesBackToWhatTheStoreHadAtItsStart", func(t *testing.T, f *fixture) {
		for name, closed := range map[string]streambed.Outcome{"open": "", "closed": streambed.Completed} {
			f.id = f.create(workflow(name, "a")).ID
			f.commit(task("a", 3), protocol.Effects{Close: closed})
			before := f.info()
			f.ok(f.Review(f.ctx, f.id, protocol.Review{Compared: before.Restart.Epoch}))
			f.reopen()
			f.begin("b", &protocol.Replacement{Run: "a", Reset: true})
			// A store whose server has not restarted keeps its epoch.
			if epoch := f.presentEpoch(); closed != "" || epoch != before.Restart.Epoch {
				require.Equal(t, streambed.Restart{Epoch: epoch, Run: "a", Started: 3}, f.info().Restart, name)
			}
		}
	}},
	{"AResetAfterALostTaskKeepsTheEarlierOnes", func(t *testing.T, f *fixture) {
		f.commit(task("a", 3), publish("kept"))
		f.commit(task("a", 11), publish("undone"))
		f.ok(f.BeginRun(f.ctx, f.id, f.info().Generation, "b", &protocol.Replacement{Run: "a", Reset: true, Kept: streambed.Task{ID: "lost", Started: 7}}))
		require.EqualValues(t, 1, f.records(streambed.ReadRequest{})[2].From)
	}},
}
