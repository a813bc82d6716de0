package lifecycle

import (
	"context"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A historyFate says what a run's History needs of its stream.
type historyFate int

const (
	historyLive historyFate = iota
	// historyArchived is, or will be, in the archive, and needs the records that it read.
	historyArchived
	historyGone
)

// An archive tells the fates of one stream's Histories, during one review.
type archive struct {
	reconciler *Reconciler
	server     temporal.Server
	namespace  temporal.Namespace
	stream     *streambed.Info

	// inspection is read when it is first needed.
	inspection *streambed.Inspection
	// work is read with it.
	work []protocol.Work
	// keepsFor is how long until the runs that were found archived need another look, or 0 if none was.
	keepsFor time.Duration
}

func (a *archive) fateOf(ctx context.Context, run protocol.Run) (historyFate, error) {
	execution := temporal.Run{Workflow: a.stream.Name.ID, ID: run.ID}
	left, err := a.neededFor(ctx, run)
	if err != nil {
		return historyLive, err
	}
	// A server that cannot read its archive answers NotFound too. So the archive is asked only if there is another
	// reason to doubt that it has the History: archival is off by now, or only a deletion can have removed one so young.
	archived := left > 0 && a.namespace.Archives && time.Since(a.stream.Created) >= a.namespace.Retention
	if !archived {
		if gone, err := a.server.IsGone(ctx, execution); !gone || err != nil {
			return historyLive, err
		}
	}
	if !archived && left > 0 {
		if archived, err = a.server.IsArchived(ctx, execution); err != nil {
			return historyLive, err
		}
	}
	if !archived {
		return historyGone, nil
	}
	a.keepsFor = max(a.keepsFor, min(left, keptReview))
	return historyArchived, nil
}

// neededFor returns how much longer the run's History would need the stream, if it were in the archive.
func (a *archive) neededFor(ctx context.Context, run protocol.Run) (time.Duration, error) {
	if !a.namespace.HasArchive && !a.namespace.Archives {
		return 0, nil
	}
	if read, err := a.hasRead(ctx, run.ID); !read || err != nil {
		return 0, err
	}
	if retention := a.reconciler.options.ArchiveRetention; retention > 0 {
		return retention - time.Since(run.Ended), nil
	}
	return keptReview, nil
}

// hasRead goes by the stream's pins, and by the other streams that it lists as read. A run beyond the end of the pins is taken to have one.
func (a *archive) hasRead(ctx context.Context, run string) (bool, error) {
	if a.inspection == nil {
		inspection, err := a.reconciler.Store.Inspect(ctx, streambed.InspectRequest{Stream: a.stream.ID})
		if err != nil {
			return false, err
		}
		if a.work, err = a.reconciler.listWork(ctx, protocol.WorkRequest{Stream: a.stream.ID, All: true}); err != nil {
			return false, err
		}
		a.inspection = &inspection
	}
	if slices.ContainsFunc(a.work, func(work protocol.Work) bool { return work.Reads && work.Run == run }) {
		return true, nil
	}
	pins := a.inspection.Pins
	if a.inspection.MorePins && run > pins[len(pins)-1].Run {
		return true, nil
	}
	return slices.ContainsFunc(pins, func(pin streambed.Pin) bool { return pin.Run == run }), nil
}
