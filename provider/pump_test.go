package provider

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// follow simulates a run that follows 40 records a second and never continues as new.
func follow(span time.Duration, eventsPerWake int64) (wakes, events int64, lastPause time.Duration) {
	const recordEvery, roundTrip = time.Second / 40, 6 * time.Millisecond
	for now := time.Duration(0); now < span; {
		wakes, events = wakes+1, events+eventsPerWake
		lastPause = wakePause(wakes, events)
		// The next wake needs the pause over, the last one acknowledged, and a new record.
		now = max(now+max(lastPause, roundTrip), now.Truncate(recordEvery)+recordEvery)
	}
	return wakes, events, lastPause
}

func TestPacingKeepsARunInsideTheServersLimits(t *testing.T) {
	// A wake is 4 events. The rest are the workflow's own, such as an activity for every wake.
	for _, eventsPerWake := range []int64{4, 5, 10} {
		wakes, events, pause := follow(8*time.Hour, eventsPerWake)
		t.Logf("8 hours at %d events a wake: %d wakes, %d events, %v between the last", eventsPerWake, wakes, events, pause)
		require.Less(t, wakes, int64(maxRunSignals*3/4))
		require.Less(t, events, int64(maxRunEvents*3/4))
		require.Less(t, pause, time.Minute)
	}
	wakes, events, _ := follow(7*24*time.Hour, 4)
	require.Less(t, wakes, int64(maxRunSignals))
	require.Less(t, events, int64(maxRunEvents))

	wakes, _, _ = follow(5*time.Second, 4)
	require.EqualValues(t, 200, wakes, "a young run hears of every record as it comes")
}
