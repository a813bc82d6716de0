package lifecycle

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A runLedger is what has been read of the end of one run's History. It spares
// each of many parallel activities from reading again what the others have.
type runLedger struct {
	mu     sync.Mutex
	ledger outcome.Ledger
	// It has every event from the time since, in Unix microseconds, through the event with the id through.
	since, through int64
}

func (r *Reconciler) ledgerOf(run temporal.Run) *runLedger {
	fresh := &runLedger{since: math.MaxInt64}
	if kept, found, _ := r.ledgers.PeekOrAdd(run.ID, fresh); found {
		return kept
	}
	return fresh
}

// verdicts returns those that the run's History now has on some of its work.
func (l *runLedger) verdicts(ctx context.Context, s temporal.Server, run temporal.Run, works []protocol.Work) (verdicts []protocol.Verdict, _ error) {
	oldest := slices.MinFunc(works, func(a, b protocol.Work) int { return cmp.Compare(a.Scheduled, b.Scheduled) })
	if err := l.read(oldest.Scheduled, s.HistoryBackward(ctx, run)); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	decided := map[string]protocol.Verdict{}
	for _, d := range l.ledger.Decisions(run.ID) {
		decided[d.Producer] = d.Verdict
	}
	for _, work := range works {
		if verdict, ok := decided[work.Producer]; ok {
			verdict.Target = work.Target
			verdicts = append(verdicts, verdict)
		}
	}
	return verdicts, nil
}

// read reads back to the task that was running at a time, or to what the ledger already has.
func (l *runLedger) read(since int64, backward temporal.Events) error {
	l.mu.Lock()
	known := l.through
	if since < l.since {
		known = 0
	}
	l.mu.Unlock()
	// The ledger takes them all at once: part of them could show an activity's end without its last attempt.
	var events []*historypb.HistoryEvent
	for event, err := range backward {
		if err != nil {
			return err
		}
		if event.GetEventId() <= known {
			break
		}
		if outcome.Matters(event) {
			events = append(events, event)
		}
		if known == 0 && event.GetWorkflowTaskCompletedEventAttributes() != nil && event.GetEventTime().AsTime().UnixMicro() <= since {
			break
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range events {
		l.ledger.Learn(event)
		l.through = max(l.through, event.GetEventId())
	}
	l.since = min(l.since, since)
	return nil
}
