package runstate

import (
	"fmt"
	"time"

	sdktemporal "go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/fault"
)

// A Log is a run's whole stream, by offset.
type Log struct{ position *position }

// Watch returns the run's log, which from now on moves in every task.
func (r *Run) Watch(ctx workflow.Context) (Log, error) {
	if p := r.watched; p != nil && p.log.stated.Placed {
		return Log{p}, p.log.err
	}
	if workflow.IsReadOnly(ctx) {
		return Log{}, fault.ErrReadOnly
	}
	if r.watched == nil {
		p, err := r.positionIn(streambed.Name{})
		if err != nil {
			return Log{}, err
		}
		p.log = p.open(ctx, protocol.RunReader{Announce: true}, false)
		r.watched = p
		p.follow()
	}
	if err := r.watched.log.awaitPlace(ctx); err != nil {
		return Log{}, err
	}
	return Log{r.watched}, r.watched.log.err
}

// Run returns the log's run.
func (l Log) Run() *Run { return l.position.run }

// Name returns the stream's own name.
func (l Log) Name() streambed.Name { return l.position.name }

// Bounds returns the oldest retained offset, and the cursor after all that the run has been shown.
func (l Log) Bounds() (base int64, end streambed.Cursor) {
	l.position.look()
	return l.position.base, l.position.seen
}

// SetPace sets the time between the wakes that the log asks for.
func (l Log) SetPace(pace time.Duration) { l.position.log.SetPace(pace) }

// Flush waits until the task has committed, and the log has what it published.
func (l Log) Flush(ctx workflow.Context) error {
	if workflow.IsReadOnly(ctx) {
		return fault.ErrReadOnly
	}
	return l.position.catchUp(ctx, false, true)
}

// Truncate raises the base: for this run at once, and for all others when the task commits, unless the run is a sub-agent.
func (l Log) Truncate(ctx workflow.Context, upTo int64) error {
	if workflow.IsReadOnly(ctx) {
		return fault.ErrReadOnly
	}
	base, end := l.Bounds()
	if upTo > end.Offset {
		cause := &streambed.BeyondEndError{Offset: upTo, End: end.Offset}
		return sdktemporal.NewNonRetryableApplicationError(fmt.Sprintf("the stream's end is %d", end.Offset), TruncateOutOfRange, cause, end.Offset)
	}
	if upTo <= base {
		return nil
	}
	l.position.base = upTo
	if !workflow.IsReplaying(ctx) && l.position.other == nil {
		l.Run().buffer.truncate = upTo
		l.Run().changed()
	}
	return nil
}

// Span returns the cursors of a snapshot from an offset, where 0 means whatever is retained.
func (l Log) Span(from int64) (start, end streambed.Cursor, _ error) {
	base, end := l.Bounds()
	if from == 0 {
		from = base
	} else if from < base {
		return start, end, workflowError(&streambed.TruncatedError{Offset: from, Base: base})
	}
	return streambed.Cursor{Stream: end.Stream, Offset: from}, end, nil
}

// Read returns a page from a cursor short of until. It may go past until. It blocks, so pause the deadlock detector.
func (l Log) Read(from, until streambed.Cursor, topics []string) (streambed.Page, error) {
	return l.position.read(from, until, topics)
}
