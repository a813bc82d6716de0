package storetest

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// due lists the streams that are due for review within some time, allowing for a store's own clock.
func (f *fixture) due(within time.Duration) []streambed.StreamID {
	f.t.Helper()
	return f.dueIn("ns", "", within)
}

func (f *fixture) dueIn(namespace, cluster string, within time.Duration) []streambed.StreamID {
	f.t.Helper()
	ids, err := f.DueForReview(f.ctx, protocol.DueRequest{Now: time.Now().Add(within + time.Minute), Namespace: namespace, Cluster: cluster})
	f.ok(err)
	return ids
}

// review puts the next one off.
func (f *fixture) review(wait time.Duration, forget ...string) {
	f.t.Helper()
	f.ok(f.Review(f.ctx, f.id, protocol.Review{Generation: f.info().Generation, Next: time.Now().Add(wait), Forget: forget}))
}

func (f *fixture) pinned(from streambed.Cursor) (streambed.Page, error) {
	return f.Read(f.ctx, streambed.ReadRequest{Stream: f.id, Start: streambed.After(from), Pinned: true})
}

func (f *fixture) awaitReclaim(at streambed.Cursor) {
	f.t.Helper()
	f.eventually("a record is reclaimed", func() bool { return errors.As(second(f.pinned(at)), new(*streambed.TruncatedError)) })
}

var ownerChecks = []check{
	{"ActivitiesHaveStreamsOfTheirOwn", func(t *testing.T, f *fixture) {
		names := []streambed.Name{
			{Owner: streambed.OwnerActivity, ID: "w", Run: "r"},
			{Owner: streambed.OwnerWorkflow, ID: "w", Run: "r"},
			{Owner: streambed.OwnerWorkflowActivity, ID: "w", Activity: "1", Run: "r"},
			{Owner: streambed.OwnerWorkflowActivity, ID: "w", Activity: "2", Run: "r"},
		}
		early := f.create(streambed.Name{Owner: streambed.OwnerWorkflowActivity, ID: "w", Activity: "2"}).ID
		for i, name := range names {
			require.Equal(t, i == 3, f.create(name).ID == early, "only its own activity adopts a stream")
		}
		f.andReopened(func() { require.Equal(t, names, f.list(streambed.ListRequest{After: &fixtureName})) })
		for _, name := range []streambed.Name{{Owner: streambed.OwnerWorkflowActivity, ID: "w"}, {Owner: streambed.OwnerActivity, ID: "w", Activity: "1"}} {
			require.ErrorIs(t, second(f.Create(f.ctx, name, streambed.CreateOptions{})), streambed.ErrInvalid)
		}
	}},
	{"ReconcileNeedsAFreshLook", func(t *testing.T, f *fixture) {
		seen := f.use(workflow("w", ""), streambed.CreateOptions{}).Generation
		for _, move := range []func(){
			func() { f.create(workflow("w", "r")) },
			func() { f.commit(task("r", 1), publish("a")) },
			func() { f.ok(f.Reconcile(f.ctx, f.id, seen, streambed.Failed)) },
			func() { f.ok(f.Reconcile(f.ctx, f.id, seen, "")) },
		} {
			move()
			require.ErrorIs(t, f.Reconcile(f.ctx, f.id, seen, streambed.Terminated), protocol.ErrMoved)
			seen = f.info().Generation
		}
		f.put("p", 1, 0, "b")
		require.ErrorIs(t, f.Reconcile(f.ctx, f.id, seen, "over"), streambed.ErrInvalid)
		f.stage(task("r", 2), publish("c"))
		require.ErrorIs(t, f.Reconcile(f.ctx, f.id, seen, streambed.TimedOut), protocol.ErrEarlierStage)
		f.ok(f.Drop(f.ctx, f.id, task("r", 2)))
		f.andReopened(func() {
			f.ok(f.Reconcile(f.ctx, f.id, seen, streambed.TimedOut))
			require.Equal(t, streambed.TimedOut, f.info().Closed)
			require.WithinDuration(t, time.Now(), f.info().ClosedAt, time.Minute)
			require.ErrorIs(t, f.refusal("p", 1, 1, "d"), streambed.ErrStreamClosed)
		})
	}},
	{"FallDueWhenTheyChange", func(t *testing.T, f *fixture) {
		f.review(0)
		require.Empty(t, f.due(time.Hour), "a standalone stream never does")
		f.use(workflow("w", ""), streambed.CreateOptions{})
		require.Equal(t, []streambed.StreamID{f.id}, f.due(0))
		for _, change := range []func(){
			func() { f.create(workflow("w", "r")) },
			func() { f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed)) },
			func() { f.begin("s", retryOf("r")) },
		} {
			f.review(time.Hour)
			require.Empty(t, f.due(0))
			stale := protocol.Review{Generation: f.info().Generation, Next: time.Now().Add(time.Hour)}
			change()
			f.ok(f.Review(f.ctx, f.id, stale))
			require.Equal(t, []streambed.StreamID{f.id}, f.due(0))
		}
	}},
	{"AreDueEarliestFirst", func(t *testing.T, f *fixture) {
		ids := make([]streambed.StreamID, 3)
		for _, hours := range []int{2, 3, 1} {
			ids[hours-1] = f.use(workflow(string(rune('0'+hours)), "r"), streambed.CreateOptions{}).ID
			f.review(time.Duration(hours) * time.Hour)
		}
		f.andReopened(func() { require.Equal(t, ids[:2], f.due(2*time.Hour)) })
		f.ok(f.Delete(f.ctx, f.id))
		require.Equal(t, ids[1:], f.due(3*time.Hour))
	}},
	{"AreDueOnlyInTheirOwnNamespaceAndCluster", func(t *testing.T, f *fixture) {
		var ids []streambed.StreamID
		for i, home := range [][2]string{{"ns", "ours"}, {"ns", ""}, {"ns", "theirs"}, {"other", "ours"}} {
			name := workflow("w", string(rune('a'+i)))
			name.Namespace = home[0]
			ids = append(ids, f.use(name, streambed.CreateOptions{Cluster: home[1]}).ID)
			f.review(time.Duration(i-10) * time.Hour)
		}
		f.andReopened(func() {
			require.Equal(t, ids[:2], f.dueIn("ns", "ours", 0))
			require.Equal(t, ids[1:3], f.dueIn("ns", "theirs", 0))
			require.Equal(t, ids[3:], f.dueIn("other", "ours", 0))
			require.Empty(t, f.dueIn("n", "sours", 0))
		})
		// One that is given a cluster leaves the lists of the others, though its time stays.
		f.ok(f.Review(f.ctx, ids[1], protocol.Review{Generation: -1, Cluster: "theirs"}))
		require.Equal(t, ids[:1], f.dueIn("ns", "ours", 0))
		f.ok(f.Delete(f.ctx, ids[2]))
		require.Equal(t, ids[1:2], f.dueIn("ns", "theirs", 0))
	}},
	{"AStandaloneStreamForgetsARunsProducers", func(t *testing.T, f *fixture) {
		f.put("a/1", 1, 0, "gone")
		f.put("ab/1", 1, 0, "kept")
		f.review(0, "a")
		f.andReopened(func() {
			require.Zero(t, f.producer("a/1"))
			require.NotZero(t, f.producer("ab/1"))
			require.Empty(t, f.due(time.Hour))
		})
	}},
	{"KeepTheirFirstCluster", func(t *testing.T, f *fixture) {
		require.Equal(t, "made", f.use(workflow("a", "r"), streambed.CreateOptions{Cluster: "made"}).Cluster)
		f.create(workflow("b", ""))
		require.Equal(t, "adopted", f.use(workflow("b", "r"), streambed.CreateOptions{Cluster: "adopted"}).Cluster)
		f.use(workflow("c", "r"), streambed.CreateOptions{})
		f.ok(f.Review(f.ctx, f.id, protocol.Review{Cluster: "reviewed"}))
		f.ok(f.Review(f.ctx, f.id, protocol.Review{Cluster: "other"}))
		f.andReopened(func() {
			require.Equal(t, "reviewed", f.use(workflow("c", "r"), streambed.CreateOptions{Cluster: "other"}).Cluster)
		})
	}},
	{"ForgetARunsReceiptsAndProducers", func(t *testing.T, f *fixture) {
		f.use(workflow("w", "a"), streambed.CreateOptions{})
		for _, run := range []string{"a", "ab", "live"} {
			f.commit(task(run, 1), publish("w"))
			f.put(run+"/1", 1, 0, "p")
		}
		f.review(0, "a", "live", "unknown")
		f.andReopened(func() {
			require.Equal(t, "ab[2,4)", f.runs())
			require.Equal(t, "w p w p w p", f.all())
			require.Zero(t, f.producer("a/1"))
			require.ErrorIs(t, second(f.Promote(f.ctx, f.id, task("a", 1))), protocol.ErrNoStage)
			for _, run := range []string{"ab", "live"} {
				require.NotZero(t, f.producer(run+"/1"))
				require.NotZero(t, f.promote(task(run, 1)))
			}
		})
	}},
	{"KeepARunWhileAResetOfItIsKept", func(t *testing.T, f *fixture) {
		f.use(workflow("w", "a"), streambed.CreateOptions{})
		f.commit(task("a", 1), publish("a"))
		f.begin("b", resetOf("a", task("a", 1)))
		f.commit(task("b", 2), publish("b"))
		f.review(0, "a")
		f.commit(task("c", 1), publish("c"))
		f.review(0, "a")
		require.Equal(t, "a[0,1) b[1,2)<a", f.runs())
		f.review(0, "b")
		f.review(0, "a")
		require.Empty(t, f.runs())
	}},
	{"APinLastsUntilItsRunIsForgotten", func(t *testing.T, f *fixture) {
		f.use(workflow("w", "q"), streambed.CreateOptions{})
		f.commit(task("q", 1), publish("a"))
		f.begin("r", retryOf("q"))
		view := f.look(protocol.RunReader{})
		f.commit(task("r", 1), seeing(view))
		shown := view.At
		f.commit(task("r", 2), protocol.Effects{Entries: entries("b"), EndsRun: true})
		f.ok(f.Truncate(f.ctx, f.id, 2))
		f.awaitReclaim(shown)
		// The last thing shown is a notice, which outlives the record after it.
		for from, want := range []string{"a !2", "!2"} {
			page, err := f.pinned(f.at(int64(from)))
			f.ok(err)
			require.Equal(t, []any{want, shown}, []any{words(page.Records), page.Next})
		}
		f.review(0, "r")
		f.awaitReclaim(f.at(0))
	}},
}
