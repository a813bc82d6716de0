package provider

import (
	"cmp"
	"errors"
	"iter"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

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
	return t.reader(ctx, start, false)
}

// RecordedReader is [Topic.Reader] for a small topic. It records what it reads in
// History, as markers, so that History alone replays: see [FromExport]. The
// server's limit on a payload then applies to each record.
func (t Topic[T]) RecordedReader(ctx workflow.Context, start ...streambed.Start) *Reader[T] {
	return t.reader(ctx, start, true)
}

// Resume starts a workflow's reader where the topic's last such reader stopped, in
// this run or those that it continues; the first starts at the beginning. A run
// that fails, or is reset, hands on nothing.
func Resume() streambed.Start { return streambed.Start{Origin: streambed.FromCarried} }

func (t Topic[T]) reader(ctx workflow.Context, start []streambed.Start, recorded bool) *Reader[T] {
	r, err := writable(ctx)
	from, badStart := t.startAt(start)
	if err = cmp.Or(err, badStart); err != nil {
		return &Reader[T]{state: &reader{err: err}}
	}
	return &Reader[T]{state: r.log.openTopic(ctx, t.Name(), from, recorded)}
}

// Next waits for the next record or notice. If ctx is cancelled it returns that
// error and takes nothing. After a [*DecodeError] the reader goes on; any other
// error ends it, and a later Reader on the topic starts afresh.
func (r *Reader[T]) Next(ctx workflow.Context) (Record[T], error) {
	if _, err := r.wait(ctx, func() bool { return false }); err != nil {
		return Record[T]{}, err
	}
	return r.take(ctx)
}

// wait reports that there is something to take, or else that there is nothing and giveUp holds.
func (r *Reader[T]) wait(ctx workflow.Context, giveUp func() bool) (bool, error) {
	if workflow.IsReadOnly(ctx) {
		return false, ErrReadOnly
	}
	s := r.state
	for s.breathe(ctx); ctx.Err() == nil; {
		if s.refill(ctx); s.canTake() || giveUp() {
			return s.canTake(), nil
		}
		// How far the reader has read ahead differs in a replay, so it must not decide when this coroutine runs.
		shown := s.log.shown
		_ = workflow.Await(ctx, func() bool { return s.log.shown != shown || s.err != nil || giveUp() }) // It fails only if ctx has ended.
	}
	return false, ctx.Err()
}

func (r *Reader[T]) take(ctx workflow.Context) (Record[T], error) {
	stored, err := r.state.take()
	r.state.rearm(ctx)
	if err != nil {
		return Record[T]{}, err
	}
	log := r.state.log
	if r.codec == nil {
		r.codec = log.run.codec(ctx, log.name)
	}
	return decodeRecord[T](r.codec, log.seen.Stream, stored)
}

// Records yields what [Reader.Next] returns. It ends when the reader is closed,
// or after an error that is not a [*DecodeError]. Breaking out loses nothing.
func (r *Reader[T]) Records(ctx workflow.Context) iter.Seq2[Record[T], error] {
	return func(yield func(Record[T], error) bool) { r.yieldUntil(ctx, func() bool { return false }, yield) }
}

// Until is [Reader.Records] for as long as a future, such as an activity's, is not
// ready. However the future ends, the loop ends after all that was appended by
// then, which costs one wake. Take the future's result after the loop.
func (r *Reader[T]) Until(ctx workflow.Context, future workflow.Future) iter.Seq2[Record[T], error] {
	return func(yield func(Record[T], error) bool) {
		if !r.yieldUntil(ctx, future.IsReady, yield) {
			return
		}
		if err := r.state.log.catchUp(ctx, r.state.recorded); err != nil {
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
		ready, err := r.wait(ctx, done)
		if ready {
			record, err = r.take(ctx)
		} else if err == nil {
			return true
		}
		if errors.Is(err, ErrReaderClosed) || !yield(record, err) || (err != nil && !errors.As(err, new(*DecodeError))) {
			return false
		}
	}
}

// Values is [Reader.Records] for the values alone. It passes over Finish records
// and notices, so use Records where a producer may be retried.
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
// The ctx is that of the coroutine that calls Select.
func (r *Reader[T]) AddToSelector(ctx workflow.Context, selector workflow.Selector, f func(Record[T], error)) {
	s := r.state
	if s.ready == nil {
		s.ready = workflow.NewBufferedChannel(ctx, 1)
	}
	s.selected = !errors.Is(s.err, ErrReaderClosed)
	s.rearm(ctx)
	selector.AddReceive(s.ready, func(token workflow.ReceiveChannel, _ bool) {
		token.ReceiveAsync(nil)
		s.breathe(ctx)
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
