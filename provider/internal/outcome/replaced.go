package outcome

import (
	"cmp"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// Replaced says which activities and children a retry or a reset has undone.
type Replaced struct {
	// Since and until bound the times at which they were scheduled, in Unix microseconds.
	Since, until int64
	// kept are the producers whose verdict a reset keeps, without their runs: a History does not say which run it was copied from.
	kept map[string]bool
	// childrenKept are the first runs of the children that it keeps, and localsKept the time below which it keeps local activities.
	childrenKept map[string]bool
	localsKept   int64
	// SharedTask is the last task that a reset keeps of those that wrote to a shared stream, if any. Its Run is not set.
	SharedTask streambed.Task
}

// ByRetry undoes all that was scheduled from the start of the failed run to that of the new one.
func ByRetry(failedBegan, retryBegan time.Time) Replaced {
	return Replaced{Since: failedBegan.UnixMicro(), until: retryBegan.UnixMicro()}
}

// ByReset takes the History of a run that a reset made, from its last event. It undoes all that was
// scheduled since the start of the run that was reset, later runs included, but for what the new run's
// History has a verdict on. An activity that was open at the point of the reset runs again, and a child goes on.
func ByReset(run string, backward temporal.Events) (Replaced, error) {
	r := Replaced{kept: map[string]bool{}, childrenKept: map[string]bool{}}
	var ledger Ledger
	for event, err := range backward {
		if err != nil {
			return r, err
		}
		at := event.GetEventTime().AsTime().UnixMicro()
		if event.GetWorkflowTaskFailedEventAttributes().GetNewRunId() == run {
			r.until = cmp.Or(r.until, at)
		}
		if r.until == 0 {
			continue
		}
		if completed := event.GetWorkflowTaskCompletedEventAttributes(); completed != nil {
			r.localsKept = cmp.Or(r.localsKept, at+1)
			if r.SharedTask.ID == "" {
				r.SharedTask.ID, r.SharedTask.Started = temporal.StampOf(completed.GetIdentity()).Shared(), completed.GetStartedEventId()
			}
		}
		if child := event.GetChildWorkflowExecutionStartedEventAttributes(); child != nil {
			r.childrenKept[child.GetWorkflowExecution().GetRunId()] = true
		}
		ledger.Learn(event)
		r.Since = at
	}
	for _, d := range ledger.Decisions("") {
		r.kept[d.Producer] = true
	}
	return r, nil
}

// Undoes reports whether some work is undone. A reset undoes only the part of a sub-agent's tasks that follows SharedTask.
func (r Replaced) Undoes(work *protocol.Work) bool {
	if work.Reads || work.Scheduled < r.Since || work.Scheduled >= r.until {
		return false
	}
	if work.Local {
		return work.Scheduled >= r.localsKept
	}
	return !r.kept[withinRun(work.Run, work.Producer)]
}

// KeepsChild reports whether a reset keeps the child with this first run.
func (r Replaced) KeepsChild(run string) bool { return r.childrenKept[run] }

// UndoesChild reports whether a child, given by its first run, is undone.
func (r Replaced) UndoesChild(run string, began time.Time) bool {
	return r.Since <= began.UnixMicro() && began.UnixMicro() < r.until && !r.KeepsChild(run)
}
