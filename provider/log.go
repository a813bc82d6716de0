package provider

import (
	"fmt"
	"iter"
	"slices"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

// A Log is a workflow's whole stream, by offset, as its run has been shown it. It
// is the same at the same points on every replay, and holds no records in memory.
type Log struct{ run *run }

// Watch returns the workflow's log, and from now on wakes the run when any topic
// moves. The first call in a run waits one round trip to learn where the stream
// stands, so set the workflow's handlers first. Later calls return the same Log at once.
//
// When a run that watches gets an activity's result, its log already has all that
// the activity appended. A local activity's records are there after [Log.Flush].
func Watch(ctx workflow.Context) (*Log, error) {
	r, err := writable(ctx)
	if r.log.watcher != nil && r.log.watcher.Placed {
		return &r.watched, nil
	} else if err != nil {
		return nil, err
	}
	if r.log.watcher == nil {
		r.watched, r.log.watcher = Log{r}, r.log.open(ctx, streambed.RunReader{Announce: true}, false)
	}
	if err := workflow.Await(ctx, func() bool { return r.log.watcher.Placed }); err != nil {
		return nil, err
	}
	return &r.watched, nil
}

// BaseOffset returns the oldest retained offset. It never decreases, in a run or from one to the next.
func (l *Log) BaseOffset() int64 { return l.run.log.base }

// EndOffset returns one past the newest offset. It never decreases, and can be awaited with [workflow.Await].
func (l *Log) EndOffset() int64 { return l.run.log.seen.Offset }

// Flush waits until the task has committed and the log has all that the run has
// published, along with all that others had appended by then. It costs a wake.
func (l *Log) Flush(ctx workflow.Context) error {
	if workflow.IsReadOnly(ctx) {
		return ErrReadOnly
	}
	return l.run.log.catchUp(ctx, false)
}

// catchUp waits for a wake made after this task has committed. It opens a reader only to be told its place.
func (l *runLog) catchUp(ctx workflow.Context, recorded bool) error {
	probe := l.open(ctx, streambed.RunReader{Start: streambed.End(), Announce: true}, recorded)
	err := workflow.Await(ctx, func() bool { return probe.Placed })
	probe.close()
	return err
}

// Truncate hides the records below upTo: from this run at once, and from all
// others when the task commits. At or below the base it does nothing. Past
// [Log.EndOffset] it is an application error of type [TruncateOutOfRange].
func (l *Log) Truncate(ctx workflow.Context, upTo int64) error {
	switch end := l.EndOffset(); {
	case workflow.IsReadOnly(ctx):
		return ErrReadOnly
	case upTo > end:
		return temporal.NewNonRetryableApplicationError(fmt.Sprintf("the stream's end is %d", end), TruncateOutOfRange, &streambed.BeyondEndError{Offset: upTo, End: end}, end)
	case upTo <= l.BaseOffset():
		return nil
	}
	l.run.log.base, l.run.log.changed = upTo, true
	if !workflow.IsReplaying(ctx) {
		l.run.outbox.truncate = upTo
		l.run.effected()
	}
	return nil
}

// Snapshot yields the records of some topics, or of all, from an offset up to
// [Log.EndOffset]. It does not wait, and works in a query. Each value is decoded by its Get.
//
// A from of 0 means whatever is retained. Any other below the base is an application
// error of type [TruncatedOffset]. At or past the end there is no record.
// Notices after the last record come too, so a snapshot from the end repeats them.
func (l *Log) Snapshot(ctx workflow.Context, from int64, topics ...string) iter.Seq2[Record[converter.EncodedValue], error] {
	return snapshot[converter.EncodedValue](ctx, l, from, topics, nil)
}

// Snapshot is [Log.Snapshot] for this topic alone, with its values decoded. After a [*DecodeError] the loop may go on.
func (t Topic[T]) Snapshot(ctx workflow.Context, log *Log, from int64) iter.Seq2[Record[T], error] {
	return snapshot[T](ctx, log, from, []string{t.Name()}, t.err)
}

type decoded[T any] struct {
	record Record[T]
	err    error
}

// snapshot is of the log at the call, not at the start of the loop, so that it goes with an EndOffset read beside it.
func snapshot[T any](ctx workflow.Context, l *Log, from int64, topics []string, refusal error) iter.Seq2[Record[T], error] {
	log := &l.run.log
	until := log.seen
	if refusal == nil {
		refusal = (&streambed.ReadRequest{Start: streambed.At(from), Topics: topics}).Validate()
	}
	if from == 0 {
		from = log.base
	} else if from < log.base && refusal == nil {
		refusal = workflowError(&streambed.TruncatedError{Offset: from, Base: log.base})
	}
	return func(yield func(Record[T], error) bool) {
		if refusal != nil {
			yield(Record[T]{}, refusal)
			return
		}
		codec := l.run.codec(ctx, log.name)
		var batch []decoded[T]
		for at := (streambed.Cursor{Stream: until.Stream, Offset: from}); at.Compare(until) < 0; {
			var page streambed.Page
			var err error
			// Decoding is outside the deadlock detector too, since a snapshot never yields.
			unhurried(ctx, func() {
				page, err = log.read(at, until, topics)
				batch = slices.Grow(batch[:0], len(page.Records))
				for i := 0; err == nil && i < len(page.Records) && page.Records[i].Cursor(until.Stream).Compare(until) <= 0; i++ {
					record, err := decodeRecord[T](codec, until.Stream, &page.Records[i])
					batch = append(batch, decoded[T]{record, err})
				}
			})
			if err != nil {
				yield(Record[T]{}, l.run.failOutsideQuery(ctx, err))
				return
			}
			for i := range batch {
				if !yield(batch[i].record, batch[i].err) {
					return
				}
			}
			at = page.Next
		}
	}
}
