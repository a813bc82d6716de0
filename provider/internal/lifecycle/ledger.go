package lifecycle

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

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
	// throughAt is that event's time. If History has another there, then Temporal has gone back in time.
	throughAt time.Time
	// firstLen is how many activities its first read found, which is about what another would cost.
	firstLen int
}

// maxStaleActivities is the size past which a ledger that reaches further back than any open work is begun again.
const maxStaleActivities = 256

func (r *Reconciler) ledgerOf(run temporal.Run, since int64) *runLedger {
	fresh := &runLedger{since: math.MaxInt64}
	kept, found, _ := r.ledgers.PeekOrAdd(run.ID, fresh)
	if !found {
		return fresh
	}
	kept.mu.Lock()
	defer kept.mu.Unlock()
	if kept.since < since && kept.ledger.Len() > maxStaleActivities+2*kept.firstLen {
		r.ledgers.Add(run.ID, fresh)
		return fresh
	}
	return kept
}

// verdicts returns those that the run's History now has on some of its work.
func (r *Reconciler) verdicts(ctx context.Context, s temporal.Server, run temporal.Run, works []protocol.Work) (verdicts []protocol.Verdict, _ error) {
	oldest := slices.MinFunc(works, func(a, b protocol.Work) int { return cmp.Compare(a.Scheduled, b.Scheduled) })
	l := r.ledgerOf(run, oldest.Scheduled)
	if err := l.read(oldest.Scheduled, s.HistoryBackward(ctx, run)); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, work := range works {
		if d, ok := l.ledger.Decision(run.ID, work.Producer); ok {
			d.Target = work.Target
			verdicts = append(verdicts, d.Verdict)
		}
	}
	return verdicts, nil
}

// read reads back to the task that was running at a time, or to what the ledger already has.
func (l *runLedger) read(since int64, backward temporal.Events) error {
	l.mu.Lock()
	through, throughAt, deepEnough := l.through, l.throughAt, since >= l.since
	l.mu.Unlock()
	// joined says that what is read here goes on from what the ledger has.
	joined := false
	// The ledger takes them all at once: part of them could show an activity's end without its last attempt.
	var events []*historypb.HistoryEvent
	for event, err := range backward {
		if err != nil {
			return err
		}
		joined = joined || (event.GetEventId() == through && event.GetEventTime().AsTime().Equal(throughAt))
		if joined && deepEnough {
			break
		}
		if outcome.Matters(event) {
			events = append(events, event)
		}
		mayJoin := deepEnough && event.GetEventId() > through
		if !mayJoin && event.GetWorkflowTaskCompletedEventAttributes() != nil && event.GetEventTime().AsTime().UnixMicro() <= since {
			break
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if through != 0 && !joined {
		l.ledger, l.since, l.through = outcome.Ledger{}, since, 0
	}
	for _, event := range events {
		l.ledger.Learn(event)
		if event.GetEventId() > l.through {
			l.through, l.throughAt = event.GetEventId(), event.GetEventTime().AsTime()
		}
	}
	l.since, l.firstLen = min(l.since, since), cmp.Or(l.firstLen, l.ledger.Len())
	return nil
}
