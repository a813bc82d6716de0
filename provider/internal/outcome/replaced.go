package outcome

import (
	"cmp"
	"time"

	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// Replaced says which activities a retry or a reset has undone.
type Replaced struct {
	// Since and until bound the times at which they were scheduled, in Unix microseconds.
	Since, until int64
	// kept are the producers whose verdict a reset keeps, and localsKept the time below which it keeps local activities.
	kept       map[string]bool
	localsKept int64
}

// ByRetry undoes all that was scheduled from the start of the failed run to that of the new one.
func ByRetry(failedBegan, retryBegan time.Time) Replaced {
	return Replaced{Since: failedBegan.UnixMicro(), until: retryBegan.UnixMicro()}
}

// ByReset takes the History of a run that a reset made, from its last event. It undoes all that was
// scheduled since the start of the run that was reset, later runs included, but for what the new run's
// History has a verdict on. An activity that was open at the point of the reset runs again.
func ByReset(run string, backward temporal.Events) (Replaced, error) {
	r := Replaced{kept: map[string]bool{}}
	var ledger Ledger
	// A History has a reset for each run that it was copied through. Events before one happened in its base.
	var resets []reset
	for event, err := range backward {
		if err != nil {
			return r, err
		}
		at := event.GetEventTime().AsTime().UnixMicro()
		failed := event.GetWorkflowTaskFailedEventAttributes()
		if failed.GetBaseRunId() != "" && (len(resets) > 0 || failed.GetNewRunId() == run) {
			resets = append(resets, reset{event.GetEventId(), failed.GetBaseRunId()})
			r.until = cmp.Or(r.until, at)
		}
		if len(resets) == 0 {
			continue
		}
		if event.GetWorkflowTaskCompletedEventAttributes() != nil {
			r.localsKept = cmp.Or(r.localsKept, at+1)
		}
		ledger.Learn(event)
		r.Since = at
	}
	for _, d := range ledger.Decisions("") {
		var base string
		for _, reset := range resets {
			if reset.event > d.Event {
				base = reset.base
			}
		}
		r.kept[base+d.Producer] = true
	}
	return r, nil
}

type reset struct {
	event int64
	base  string
}

// Undoes reports whether some work is undone.
func (r Replaced) Undoes(work *protocol.Work) bool {
	if work.Scheduled < r.Since || work.Scheduled >= r.until {
		return false
	}
	if work.Local {
		return work.Scheduled >= r.localsKept
	}
	return !r.kept[work.Producer]
}
