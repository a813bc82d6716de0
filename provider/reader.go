package provider

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/runstate"
)

// A Reader reads one topic of a stream, in workflow code. It
// gives the same records at the same points on every replay.
type Reader[T any] struct {
	run   *runstate.Run
	state *runstate.Reader
	// decoder is nil until the first record.
	decoder *decoder[T]
}

// Reader opens a reader of the workflow's stream at start or, with none, at [Resume].
//
// If the topic has an open reader, the result shares its place: each record goes to one
// of them. A start other than that reader's is then refused. [streambed.End] and
// [streambed.Last] count what the run has published up to this call. A bad topic or
// start is reported by the first read.
func (t Topic[T]) Reader(ctx workflow.Context, start ...streambed.Start) *Reader[T] {
	return t.reader(ctx, streambed.Name{}, start, false)
}

// ReaderOn is [Topic.Reader] for any stream: a standalone one, or another workflow's. A workflow's name needs
// no Run, and then means the newest workflow with that id, or the one to come. With no Namespace it is in this one.
//
// Once the stream has closed and all is read, [Reader.Next] returns [streambed.ErrStreamClosed] and a loop over the
// reader ends. The first read is [streambed.ErrNotFound] if there is no such stream, [streambed.ErrInvalid] if it is in a namespace
// that [AllowReadsFrom] does not name, and a [*streambed.LimitError] if the run has readers open in 8 other streams.
func (t Topic[T]) ReaderOn(ctx workflow.Context, stream streambed.Name, start ...streambed.Start) *Reader[T] {
	if err := stream.Validate(); err != nil {
		return &Reader[T]{state: runstate.FailedReader(err)}
	}
	if stream.Channel != "" {
		return &Reader[T]{state: runstate.FailedReader(fmt.Errorf("%w: %s is no stream of records; subscribe to it as a channel", streambed.ErrInvalid, stream))}
	}
	return t.reader(ctx, stream, start, false)
}

// RecordedReader is [Topic.Reader] for a small topic. It records what it reads in
// History, as markers, so that History alone replays: see [FromExport]. The
// server's limit on a payload then applies to each record.
func (t Topic[T]) RecordedReader(ctx workflow.Context, start ...streambed.Start) *Reader[T] {
	return t.reader(ctx, streambed.Name{}, start, true)
}

// Resume is the default start of a workflow's reader: where the topic's last such
// reader stopped, in this run or those that it continues. The first starts at the
// beginning. A run that fails, or is reset, hands on nothing.
func Resume() streambed.Start { return streambed.Start{Origin: streambed.FromCarried} }

func (t Topic[T]) reader(ctx workflow.Context, stream streambed.Name, starts []streambed.Start, recorded bool) *Reader[T] {
	r, err := runstate.Writable(ctx)
	from, badStart := t.startAt(starts)
	if badStart == nil && from.Standing {
		badStart = fmt.Errorf("%w: a workflow's reader cannot skip superseded records, because a replay would find later notices", streambed.ErrInvalid)
	}
	if err := cmp.Or(err, badStart); err != nil {
		return &Reader[T]{state: runstate.FailedReader(err)}
	}
	var start *streambed.Start
	if len(starts) > 0 {
		start = &starts[0]
	}
	return &Reader[T]{run: r, state: r.OpenReader(ctx, stream, t.Name(), start, recorded)}
}

// Pace sets the least time between the wakes that bring this reader a steady flow of
// records, and returns the reader. The default is a second. A few records after a quiet
// time come at once, whatever the pace. Each wake adds six events to History, and is one
// call to Temporal. Changing the pace needs no versioning.
func (r *Reader[T]) Pace(interval time.Duration) *Reader[T] {
	r.state.SetPace(interval)
	return r
}

// Next waits for the next record or notice. If ctx is cancelled it returns that
// error and takes nothing. After a [*DecodeError] the reader goes on; any other
// error ends it, and a later Reader on the topic is a new one.
func (r *Reader[T]) Next(ctx workflow.Context) (Record[T], error) {
	if _, err := r.state.Wait(ctx, func() bool { return false }); err != nil {
		return Record[T]{}, err
	}
	return r.take(ctx)
}

func (r *Reader[T]) take(ctx workflow.Context) (Record[T], error) {
	stored, err := r.state.Take(ctx)
	if err != nil {
		return Record[T]{}, err
	}
	if r.decoder == nil {
		r.decoder = r.newDecoder(ctx)
	}
	// Only one of the Readers that share a place decodes ahead, or each would decode the others' records.
	if ahead := r.state.Decoder; ahead != r.decoder && ahead != nil && ahead.Reaches(stored[0].Offset) {
		stored = stored[:1]
	} else {
		r.state.Decoder = r.decoder
	}
	return r.decoder.next(stored)
}

// newDecoder takes up what another Reader in the same place has decoded ahead, if this one would have decoded the same.
func (r *Reader[T]) newDecoder(ctx workflow.Context) *decoder[T] {
	stream, name := r.state.Stream()
	c := newWorkflowCodec(ctx, r.run, name)
	if other, ok := r.state.Decoder.(*decoder[T]); ok && other.codec.standsIn(c) {
		other.codec.workflow.ctx = ctx
		return other
	}
	return newDecoder[T](c, stream)
}

// Records yields what [Reader.Next] returns. It ends when the reader or its stream is closed,
// or after an error that is not a [*DecodeError]. Breaking out loses nothing.
func (r *Reader[T]) Records(ctx workflow.Context) iter.Seq2[Record[T], error] {
	return func(yield func(Record[T], error) bool) { r.yieldUntil(ctx, func() bool { return false }, yield) }
}

// Until is [Reader.Records] for as long as a future, such as an activity's, is not
// ready. However the future ends, the loop ends after all that was appended by
// then. Take the future's result after the loop.
func (r *Reader[T]) Until(ctx workflow.Context, future workflow.Future) iter.Seq2[Record[T], error] {
	return func(yield func(Record[T], error) bool) {
		if !r.yieldUntil(ctx, future.IsReady, yield) {
			return
		}
		if err := r.state.CatchUp(ctx); err != nil {
			yield(Record[T]{}, err)
			return
		}
		r.yieldUntil(ctx, future.IsReady, yield)
	}
}

// yieldUntil reports whether it stopped because there was nothing to take and done held.
func (r *Reader[T]) yieldUntil(ctx workflow.Context, done func() bool, yield func(Record[T], error) bool) bool {
	for {
		var record Record[T]
		ready, err := r.state.Wait(ctx, done)
		if ready {
			record, err = r.take(ctx)
		} else if err == nil {
			return true
		}
		closed := errors.Is(err, ErrReaderClosed) || errors.Is(err, streambed.ErrStreamClosed)
		if closed || !yield(record, err) || (err != nil && !errors.As(err, new(*DecodeError))) {
			return false
		}
	}
}

// Values is [Reader.Records] for the values alone. It passes over Finish records and notices.
// If values that it has given are taken back, it yields a [*SupersededError], and the loop may go on.
func (r *Reader[T]) Values(ctx workflow.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for record, err := range r.Records(ctx) {
			switch {
			case err != nil:
			case record.Kind == streambed.Data:
				r.state.Gave(record.Producer, record.Offset)
			case record.Kind == streambed.Superseded && r.state.TakesBack(record.Producer, record.From):
				err = &SupersededError{Producer: record.Producer, From: record.From}
			default:
				continue
			}
			if !yield(record.Value, err) {
				return
			}
		}
	}
}

// AddToSelector adds a case that is ready whenever [Reader.Next] would not wait,
// and calls f with what Next would return. A record is taken only if its case is
// chosen. The case stays for later calls of Select, until the reader is closed.
// The ctx is that of the coroutine that calls Select.
func (r *Reader[T]) AddToSelector(ctx workflow.Context, selector workflow.Selector, f func(Record[T], error)) {
	r.state.AddToSelector(ctx, selector, func() { f(r.take(ctx)) })
}

// Cursor returns the position after the last record taken. Before the first it
// is the start's cursor, which is zero for a start that has none.
func (r *Reader[T]) Cursor() streambed.Cursor { return r.state.Cursor() }

// Close ends the reader and all that share it. A later Reader on the topic is a new one.
func (r *Reader[T]) Close() { r.state.Close() }
