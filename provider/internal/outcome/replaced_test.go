package outcome_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/outcome"
)

// work returns the activity's entry, as an attempt in a run lists it.
func (a scheduled) work(run string) *protocol.Work {
	return &protocol.Work{Producer: a.producer(run), Run: run, Scheduled: a.at.UnixMicro()}
}

func localWork(run string, at time.Time) *protocol.Work {
	return &protocol.Work{Producer: outcome.LocalProducer(run, "1"), Run: run, Scheduled: at.UnixMicro(), Local: true}
}

func byReset(t *testing.T, run string, h *history) outcome.Replaced {
	replaced, err := outcome.ByReset(run, h.backward)
	require.NoError(t, err)
	return replaced
}

func requireUndone(t *testing.T, replaced outcome.Replaced, undone, kept map[string]*protocol.Work) {
	t.Helper()
	for name, work := range undone {
		require.True(t, replaced.Undoes(work), name)
		require.LessOrEqual(t, replaced.Since, work.Scheduled, name)
	}
	for name, work := range kept {
		require.False(t, replaced.Undoes(work), name)
	}
}

func TestByRetry(t *testing.T) {
	failed, retry := time.Unix(100, 0), time.Unix(200, 0)
	replaced := outcome.ByRetry(failed, retry)
	for at, undone := range map[time.Time]bool{failed.Add(-time.Microsecond): false, failed: true, retry.Add(-time.Microsecond): true, retry: false} {
		require.Equal(t, undone, replaced.Undoes(scheduled{id: "5", at: at}.work(run)), at)
		require.Equal(t, undone, replaced.Undoes(localWork(run, at)), at)
		require.Equal(t, undone, replaced.UndoesChild("child", at), at)
	}
}

func TestByReset(t *testing.T) {
	h := newHistory(withPlugin)
	beforeRun, firstTask := h.events[0].GetEventTime().AsTime().Add(-time.Hour), h.events[2].GetEventTime().AsTime()
	succeeded, failed, open := h.schedule("a", false), h.schedule("b", false), h.schedule("c", false)
	abandoned, awaited := h.schedule("d", false), h.schedule("e", true)
	h.close(succeeded, 1, streambed.Completed)
	h.close(failed, 2, streambed.Failed)
	h.startChild("early child")
	earlyChild := h.now
	h.task(withPlugin)
	h.requestCancel(abandoned)
	h.requestCancel(awaited)
	point := h.task(withPlugin)
	pointTask := h.events[point-1].GetEventTime().AsTime()
	later := h.schedule("f", false)
	h.close(open, 1, streambed.Completed)
	h.close(later, 1, streambed.Completed)
	h.startChild("late child")
	lateChild := h.now
	ofLaterRun := scheduled{id: "a", at: h.tick()}

	fork := h.reset(run, "new", point)
	fork.close(open, 1, streambed.Completed)
	own := fork.schedule("f", false)
	replaced := byReset(t, "new", fork)
	requireUndone(t, replaced, map[string]*protocol.Work{
		"open at the point":          open.work(run),
		"waited for at the point":    awaited.work(run),
		"scheduled after the point":  later.work(run),
		"of a run that continued it": ofLaterRun.work("later"),
		"local, in the point's task": localWork(run, pointTask),
		"local, in a continuing run": localWork("later", ofLaterRun.at),
	}, map[string]*protocol.Work{
		"succeeded before the point": succeeded.work(run),
		"failed before the point":    failed.work(run),
		"abandoned before the point": abandoned.work(run),
		"of an earlier run":          scheduled{id: "a", at: beforeRun}.work("earlier"),
		"of the new run":             own.work("new"),
		"local, before the point":    localWork(run, firstTask),
		"local, of an earlier run":   localWork("earlier", beforeRun),
		"local, of the new run":      localWork("new", own.at),
	})
	require.False(t, replaced.UndoesChild("early child", earlyChild))
	require.True(t, replaced.UndoesChild("late child", lateChild))
	require.False(t, replaced.UndoesChild("child of the new run", own.at))
}

func TestByResetOfARunThatAResetMade(t *testing.T) {
	h := newHistory(withPlugin)
	first, rerun := h.schedule("a", false), h.schedule("b", false)
	earlierPoint := h.task(withPlugin)
	h.close(first, 1, streambed.Completed)
	samePoint := h.task(withPlugin)

	once := h.reset(run, "once", samePoint)
	second := once.schedule("c", false)
	once.close(rerun, 1, streambed.Completed)
	once.close(second, 1, streambed.Completed)
	laterPoint := once.task(withPlugin)
	third := once.schedule("d", false)
	once.close(third, 1, streambed.Completed)

	// These stand after the first reset, in the order in which they closed.
	works := []*protocol.Work{first.work(run), rerun.work("once"), second.work("once"), third.work("once")}
	for name, c := range map[string]struct {
		point int64
		keeps int
	}{
		"to an earlier point":     {earlierPoint, 0},
		"again to the same point": {samePoint, 1},
		"to a later point":        {laterPoint, 3},
	} {
		t.Run(name, func(t *testing.T) {
			replaced := byReset(t, "twice", once.reset("once", "twice", c.point))
			for i, work := range works {
				require.Equal(t, i >= c.keeps, replaced.Undoes(work), work.Producer)
			}
		})
	}
}

func TestByResetUndoesNothingInARunThatNoResetMade(t *testing.T) {
	h := newHistory(withPlugin)
	open := h.schedule("a", false)
	require.False(t, byReset(t, run, h).Undoes(open.work(run)))
}

func TestByResetReportsAnUnreadableHistory(t *testing.T) {
	away := errors.New("the server is away")
	_, err := outcome.ByReset(run, func(yield func(*historypb.HistoryEvent, error) bool) { yield(nil, away) })
	require.ErrorIs(t, err, away)
}
