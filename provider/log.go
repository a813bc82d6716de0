package provider

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// A Log is a workflow's whole stream, by offset, as its run has been shown it. It
// is the same at the same points on every replay, and holds no records in memory.
type Log struct{ state runstate.Log }

// Watch returns the workflow's log, and from now on wakes the run when any topic moves.
//
// The log moves at the start of each task. So when the run gets an activity's result, its log already
// has all that the activity appended. A local activity's records are there after [Log.Flush].
func Watch(ctx workflow.Context) (*Log, error) {
	state, err := runstate.Of(ctx).Watch(ctx)
	if err != nil {
		return nil, err
	}
	return &Log{state}, nil
}

// Pace is [Reader.Pace] for the log.
func (l *Log) Pace(interval time.Duration) *Log {
	l.state.SetPace(interval)
	return l
}

// BaseOffset returns the oldest retained offset. It never decreases, in a run or from one to the next.
func (l *Log) BaseOffset() int64 {
	base, _ := l.state.Bounds()
	return base
}

// EndOffset returns one past the newest offset. It never decreases, and can be awaited with [workflow.Await].
func (l *Log) EndOffset() int64 {
	_, end := l.state.Bounds()
	return end.Offset
}

// Flush waits until the task has committed and the log has all that the run has
// published, along with all that others had appended by then. It costs a task.
func (l *Log) Flush(ctx workflow.Context) error { return l.state.Flush(ctx) }

// Truncate hides the records below upTo: from this run at once, and from all
// others when the task commits. At or below the base it does nothing. Past
// [Log.EndOffset] it is an application error of type [TruncateOutOfRange]. A sub-agent hides them only from itself.
func (l *Log) Truncate(ctx workflow.Context, upTo int64) error { return l.state.Truncate(ctx, upTo) }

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
	start, until, truncated := l.state.Span(from)
	refusal = cmp.Or(refusal, (&streambed.ReadRequest{Start: streambed.At(from), Topics: topics}).Validate(), truncated)
	run := l.state.Run()
	return func(yield func(Record[T], error) bool) {
		if refusal != nil {
			yield(Record[T]{}, refusal)
			return
		}
		decoder := newDecoder[T](newWorkflowCodec(ctx, run, l.state.Name()), until.Stream)
		var batch []decoded[T]
		for at := start; at.Compare(until) < 0; {
			var page streambed.Page
			var err error
			// Decoding is outside the deadlock detector too, since a snapshot never yields.
			sdkhooks.WithoutDeadlockDetection(ctx, func() {
				page, err = l.state.Read(at, until, topics)
				batch = slices.Grow(batch[:0], len(page.Records))
				for i := 0; err == nil && i < len(page.Records) && page.Records[i].Cursor(until.Stream).Compare(until) <= 0; i++ {
					record, err := decoder.next(page.Records[i:])
					batch = append(batch, decoded[T]{record, err})
				}
			})
			if err != nil {
				yield(Record[T]{}, run.FailOutsideQuery(ctx, err))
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
