package storetest

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func (f *fixture) addWork(list ...protocol.Work) {
	f.t.Helper()
	for _, work := range list {
		f.ok(f.AddWork(f.ctx, f.id, work))
	}
}

// work lists entries to the end.
func (f *fixture) work(req protocol.WorkRequest) (all []protocol.Work) {
	f.t.Helper()
	for req.Stream = f.id; ; {
		page, err := f.ListWork(f.ctx, req)
		f.ok(err)
		require.LessOrEqual(f.t, len(page), 1000)
		if len(page) == 0 {
			return all
		}
		all, req.After = append(all, page...), &page[len(page)-1]
	}
}

// requireWork checks every entry, the list of the open ones, and their count.
func (f *fixture) requireWork(want ...protocol.Work) {
	f.t.Helper()
	require.ElementsMatch(f.t, want, f.work(protocol.WorkRequest{All: true}))
	open := slices.DeleteFunc(slices.Clone(want), func(w protocol.Work) bool { return !w.Open })
	require.ElementsMatch(f.t, open, f.work(protocol.WorkRequest{}))
	require.Equal(f.t, len(open), f.info().OpenWork)
}

func opened(work protocol.Work) protocol.Work {
	work.Open = true
	return work
}

var workChecks = []check{
	{"IsOpenUntilItsVerdict", func(_ *testing.T, f *fixture) {
		here := protocol.Work{Producer: "p", Workflow: "w", Run: "a", Scheduled: 7, Local: true}
		there := protocol.Work{Producer: "p", Workflow: "w", Run: "a", Scheduled: 7, Target: streambed.StreamID{0xff, 1}}
		f.addWork(here, there, protocol.Work{Producer: "p", Run: "other", Target: f.id})
		f.andReopened(func() { f.requireWork(opened(here), opened(there)) })
		f.resolve(protocol.Verdict{Producer: "p", Target: there.Target})
		f.addWork(there)
		f.andReopened(func() { f.requireWork(opened(here), there) })
		f.resolve(protocol.Verdict{Producer: "p", Target: there.Target, Void: true})
		f.requireWork(opened(here))
		f.resolve(protocol.Verdict{Producer: "p", Target: f.id, Outcome: streambed.Failed}, protocol.Verdict{Producer: "p", Void: true})
		f.andReopened(func() { f.requireWork() })
	}},
	{"IsListedWithItsAttempt", func(t *testing.T, f *fixture) {
		f.attempt(1, 100, 0)
		work := protocol.Work{Producer: "p", Run: "a"}
		req := protocol.AttemptRequest{Stream: f.id, Producer: "p", Attempt: 1, Started: 99, Work: &work}
		requireStale(t, second(f.BeginAttempt(f.ctx, req)))
		f.requireWork()
		for _, req.Started = range []int64{100, 100, 200} {
			f.ok(second(f.BeginAttempt(f.ctx, req)))
			f.andReopened(func() { f.requireWork(opened(work)) })
		}
	}},
	{"ThatPointsElsewhereOpensAgain", func(_ *testing.T, f *fixture) {
		pointer := protocol.Work{Producer: "child", Run: "a", Home: streambed.StreamID{1}}
		f.addWork(pointer)
		f.resolve(protocol.Verdict{Producer: "child"})
		f.requireWork(pointer)
		pointer.Run, pointer.Scheduled = "b", 9
		f.addWork(pointer, pointer)
		f.requireWork(opened(pointer))
	}},
	{"IsListedOnAClosedStream", func(t *testing.T, f *fixture) {
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed))
		work := protocol.Work{Producer: strings.Repeat("\x00", streambed.MaxIDBytes), Run: strings.Repeat("r", streambed.MaxIDBytes)}
		f.addWork(work)
		f.requireWork(opened(work))
		require.ErrorIs(t, f.AddWork(f.ctx, f.id, protocol.Work{}), streambed.ErrInvalid)
		f.ok(f.Delete(f.ctx, f.id))
		require.ErrorIs(t, second(f.ListWork(f.ctx, protocol.WorkRequest{Stream: f.id})), streambed.ErrNotFound)
	}},
	{"ComesInPages", func(t *testing.T, f *fixture) {
		const count, closed, writers = 1040, 20, 40
		var adding sync.WaitGroup
		for first := range writers {
			adding.Go(func() {
				for i := first; i < count; i += writers {
					assert.NoError(t, f.AddWork(f.ctx, f.id, protocol.Work{Producer: fmt.Sprint(i), Scheduled: int64(i)}))
				}
			})
		}
		adding.Wait()
		var verdicts []protocol.Verdict
		for i := range closed {
			verdicts = append(verdicts, protocol.Verdict{Producer: fmt.Sprint(i)})
		}
		f.resolve(verdicts...)
		requireFrom := func(first int64, req protocol.WorkRequest) {
			var got []int64
			for _, work := range f.work(req) {
				got = append(got, work.Scheduled)
			}
			slices.Sort(got)
			require.Len(t, got, int(count-first))
			require.Equal(t, []any{first, len(got)}, []any{got[0], len(slices.Compact(got))})
		}
		requireFrom(closed, protocol.WorkRequest{})
		requireFrom(10, protocol.WorkRequest{All: true, Since: 10})
		requireFrom(count-1, protocol.WorkRequest{All: true, Since: count - 1})
	}},
	{"GoesWithItsRun", func(t *testing.T, f *fixture) {
		f.id = f.create(streambed.Name{Owner: streambed.OwnerWorkflow, ID: "w", Run: "a"}).ID
		f.commit(task("a", 1), protocol.Effects{EndsRun: true})
		f.commit(task("ab", 1), protocol.Effects{})
		stays, pointer := protocol.Work{Producer: "live", Run: "ab"}, protocol.Work{Producer: "child", Run: "a", Home: streambed.StreamID{1}}
		f.addWork(protocol.Work{Producer: "open", Run: "a"}, protocol.Work{Producer: "closed", Run: "a", Target: streambed.StreamID{2}}, stays, pointer)
		f.resolve(protocol.Verdict{Producer: "closed", Target: streambed.StreamID{2}}, protocol.Verdict{Producer: "child"})
		pointer.Run = "ab"
		f.addWork(pointer)
		f.andReopened(func() {
			f.ok(f.Review(f.ctx, f.id, protocol.Review{Forget: []string{"ab", "a", "a"}}))
			f.requireWork(opened(stays), opened(pointer))
		})
		require.Empty(t, f.runs())
	}},
}
