package delivery

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

var start = time.Unix(1e9, 0)

// follow simulates a run that follows 40 records a second, and never continues as new.
func follow(span, pace time.Duration, eventsPerWake int64) (wakes, events int64, lastPause time.Duration) {
	const recordEvery, roundTrip = time.Second / 40, 6 * time.Millisecond
	var p plan
	for now, last := start, start; now.Sub(start) < span; {
		// The run's task has committed, and the next record has come.
		p.hasTurn = true
		p.observe(now, protocol.RunStatus{Revision: wakes + 1, Run: "run", Behind: true, Pace: pace, Load: events, Seen: streambed.Cursor{Offset: wakes}})
		_, at := p.next(false)
		now = later(now, at)
		p.noteWake(now)
		wakes, events = wakes+1, events+eventsPerWake
		lastPause, last = now.Sub(last), now
		now = later(now.Add(roundTrip), now.Truncate(recordEvery).Add(recordEvery))
	}
	return wakes, events, lastPause
}

func TestWakesKeepTheirPace(t *testing.T) {
	wakes, _, pause := follow(20*time.Second, 0, 6)
	require.EqualValues(t, 20+wakeBurst, wakes)
	require.Equal(t, DefaultPace, pause)
	wakes, _, _ = follow(2*time.Second, time.Nanosecond, 6)
	require.EqualValues(t, 80, wakes, "a young run can hear of every record as it comes")
}

func TestPacingKeepsARunInsideTheServersLimits(t *testing.T) {
	// A wake is 6 events. The rest are the workflow's own, such as an activity for every wake.
	for _, eventsPerWake := range []int64{6, 12} {
		wakes, events, pause := follow(8*time.Hour, 0, eventsPerWake)
		t.Logf("8 hours at %d events a wake: %d wakes, %d events, %v between the last", eventsPerWake, wakes, events, pause)
		require.Less(t, events, int64(maxRunEvents*3/4))
		require.Less(t, pause, time.Minute)
	}
	_, events, _ := follow(7*24*time.Hour, time.Nanosecond, 6)
	require.Less(t, events, int64(maxRunEvents))
}

func requireNext(t *testing.T, p *plan, notified bool, want action, after time.Duration) {
	t.Helper()
	next, at := p.next(notified)
	require.Equal(t, want, next)
	if want != idle {
		require.Equal(t, after, max(at.Sub(start), 0))
	}
}

func TestAStandbyWaitsForTheProcessWithTheTurn(t *testing.T) {
	var p plan
	p.observe(start, protocol.RunStatus{Revision: 1, Run: "run"})
	requireNext(t, &p, false, idle, 0)
	p.observe(start, protocol.RunStatus{Revision: 1, Run: "run", Behind: true})
	requireNext(t, &p, false, wake, DefaultPace+standbyWait)
	p.observe(start, protocol.RunStatus{Revision: 1, Run: "run", Behind: true, Load: maxRunEvents / 2})
	requireNext(t, &p, false, wake, 15*time.Second+standbyWait)
	p.hasTurn = true
	requireNext(t, &p, false, wake, 0)
}

func TestATurnThatMovesBetweenProcessesBringsNoBurst(t *testing.T) {
	var p plan
	p.observe(start, protocol.RunStatus{Revision: 1, Run: "run", Behind: true})
	p.observe(start, protocol.RunStatus{Revision: 2, Run: "run", Behind: true, Seen: streambed.Cursor{Offset: 1}})
	p.hasTurn = true
	requireNext(t, &p, false, wake, DefaultPace)
}

func TestAWakeThatMovesNothingBacksOff(t *testing.T) {
	p := plan{hasTurn: true}
	p.observe(start, protocol.RunStatus{Revision: 1, Run: "run", Behind: true})
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 64, 120, 120} {
		p.noteWake(start)
		requireNext(t, &p, false, wake, seconds*time.Second)
	}
}

func TestBatches(t *testing.T) {
	var p plan
	status := protocol.RunStatus{Run: "run"}
	observe := func(outbox, acked int64, outrun bool) {
		status.Revision++
		status.Outbox.Number, status.Listening.Acked = outbox, acked
		p.observe(start, status)
		p.noteBatch(start, max(outbox, acked), func() bool { return outrun })
	}
	observe(0, 0, false)
	requireNext(t, &p, false, idle, 0)
	requireNext(t, &p, true, schedule, 0)

	observe(1, 0, true)
	requireNext(t, &p, true, resend, standbyWait)
	p.sent = 1
	requireNext(t, &p, true, idle, 0)
	p.noteRefusedBatch(start)
	requireNext(t, &p, true, resend, refusedBatchPause+standbyWait)

	observe(0, 2, true)
	requireNext(t, &p, true, schedule, 2*shortestFold)
	status.Load = maxRunEvents / 2
	observe(0, 3, false)
	requireNext(t, &p, true, schedule, 15*time.Second)
	p.joined = true
	requireNext(t, &p, true, schedule, 0)
}
