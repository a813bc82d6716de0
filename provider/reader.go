package provider

import (
	"cmp"
	"errors"
	"fmt"
	"iter"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

// yieldEvery is how many records a coroutine takes before it lets others run,
// which restarts the deadlock detector. Recorded Histories depend on it.
const yieldEvery = 1024

// A Reader reads one topic of the workflow's own stream, in workflow code. It
// gives the same records at the same points on every replay.
type Reader[T any] struct {
	state *reader
	codec *codec
}

// Reader opens a reader at start, or at the beginning. If the topic has an open
// reader, the result shares its place and start is ignored: each record goes to
// one of them. The start is fixed when this task commits, and counts what the run
// has published up to this call. A bad topic or start is reported by the first read.
func (t Topic[T]) Reader(ctx workflow.Context, start ...streambed.Start) *Reader[T] {
	r, err := t.writable(ctx)
	from, badStart := t.startAt(start)
	if err = cmp.Or(err, badStart); err != nil {
		return &Reader[T]{state: &reader{err: err}}
	}
	return &Reader[T]{state: r.log.open(ctx, t.Name(), from)}
}

// Next waits for the next record or notice. If ctx is cancelled it returns that
// error and takes nothing. After a [*DecodeError] the reader goes on; any other error ends it.
func (r *Reader[T]) Next(ctx workflow.Context) (Record[T], error) {
	if workflow.IsReadOnly(ctx) {
		return Record[T]{}, ErrReadOnly
	}
	yield := r.state.taken%yieldEvery == yieldEvery-1
	err := workflow.Await(ctx, func() bool {
		if yield {
			yield = false
			return false
		}
		r.state.refill(ctx)
		return r.state.canTake()
	})
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return Record[T]{}, err
	}
	return r.take(ctx)
}

func (r *Reader[T]) take(ctx workflow.Context) (Record[T], error) {
	stored, err := r.state.take()
	r.state.rearm(ctx)
	if err != nil {
		return Record[T]{}, err
	}
	log := r.state.log
	if r.codec == nil {
		r.codec = log.run.link.workflowCodec(ctx, log.name)
	}
	return decodeInRun[T](log, r.codec, stored)
}

// decodeInRun returns only errors that every replay would. One from the codec,
// such as a key that cannot be fetched, may not come again, so it fails the task.
func decodeInRun[T any](log *runLog, c *codec, stored *streambed.Record) (Record[T], error) {
	record, err := decodeRecord[T](c, log.seen.Stream, stored)
	if err == nil {
		return record, nil
	}
	if _, err := c.plain(&stored.Entry); err != nil {
		log.run.fail(fmt.Errorf("streambed: the codec cannot decode the record at offset %d: %w", stored.Offset, err))
	}
	return decodeRecord[T](c, log.seen.Stream, stored)
}

// Records yields what [Reader.Next] returns. It ends when the reader is closed,
// or after an error that is not a [*DecodeError]. Breaking out loses nothing.
func (r *Reader[T]) Records(ctx workflow.Context) iter.Seq2[Record[T], error] {
	return func(yield func(Record[T], error) bool) {
		for {
			record, err := r.Next(ctx)
			if errors.Is(err, ErrReaderClosed) || !yield(record, err) || (err != nil && !errors.As(err, new(*DecodeError))) {
				return
			}
		}
	}
}

// Values is [Reader.Records] for the values alone. It passes over Finish records
// and Superseded notices, so use Records where a producer may be retried.
func (r *Reader[T]) Values(ctx workflow.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for record, err := range r.Records(ctx) {
			if (err != nil || record.Kind == streambed.Data) && !yield(record.Value, err) {
				return
			}
		}
	}
}

// AddToSelector adds a case that is ready whenever [Reader.Next] would not wait,
// and calls f with what Next would return. A record is taken only if its case is
// chosen. The case stays for later calls of Select, until the reader is closed.
func (r *Reader[T]) AddToSelector(ctx workflow.Context, selector workflow.Selector, f func(Record[T], error)) {
	s := r.state
	if s.ready == nil {
		s.ready = workflow.NewBufferedChannel(ctx, 1)
	}
	s.selected = !errors.Is(s.err, ErrReaderClosed)
	s.rearm(ctx)
	selector.AddReceive(s.ready, func(token workflow.ReceiveChannel, _ bool) {
		token.ReceiveAsync(nil)
		// Another coroutine may have taken the record since the case became ready.
		if s.refill(ctx); s.selected && s.canTake() {
			f(r.take(ctx))
		}
	})
}

// Cursor returns the position after the last record taken. Before the first it
// is the start's cursor, which is zero for a start that has none.
func (r *Reader[T]) Cursor() streambed.Cursor { return r.state.position }

// Close ends the reader and all that share it, and with the last reader the run's
// wakes. A later Reader on the topic starts afresh.
func (r *Reader[T]) Close() { r.state.close() }
