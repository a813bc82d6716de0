package provider

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/lag"
	"github.com/streambed/streambed/provider/internal/lifecycle"
)

// Subscribe follows the topic from start, or from the beginning, waiting for
// records. It ends after the last one once the stream has closed, and otherwise
// only with an error; but see [Stream.FollowReuse]. After a [*DecodeError] the loop may go on.
//
// Besides data it yields [streambed.Finish] records and notices.
func (t Topic[T]) Subscribe(ctx context.Context, stream Stream, start ...streambed.Start) iter.Seq2[Record[T], error] {
	from, err := t.startAt(start)
	if err != nil {
		return func(yield func(Record[T], error) bool) { yield(Record[T]{}, err) }
	}
	return read[T](ctx, stream, from, []string{t.Name()}, lifecycle.ToFollow)
}

// Subscribe follows several topics, or all if none is named, like [Topic.Subscribe].
// Their types may differ, so each value is decoded by its Get.
func (s Stream) Subscribe(ctx context.Context, start streambed.Start, topics ...string) iter.Seq2[Record[converter.EncodedValue], error] {
	return read[converter.EncodedValue](ctx, s, start, topics, lifecycle.ToFollow)
}

// Snapshot is [Stream.Subscribe] without the waiting: it ends after the records that are there now.
func (s Stream) Snapshot(ctx context.Context, start streambed.Start, topics ...string) iter.Seq2[Record[converter.EncodedValue], error] {
	return read[converter.EncodedValue](ctx, s, start, topics, lifecycle.ToLook)
}

// A reading is one read in progress.
type reading struct {
	// req starts after the last page.
	req streambed.ReadRequest
	// from and to bound the offsets to visit. The notices at to are visited too, since they are of the records below it.
	from, to int64
	// closed is the stream's outcome, once its last record has been visited.
	closed streambed.Outcome
	// oneRun says that those are one run's bounds.
	oneRun bool
	// visit is given a record and the rest of its page, and how far the stream's end is beyond it.
	visit func(records []streambed.Record, behind int64) bool
	// done says that the read is over, and stopped that nothing more may be yielded.
	done, stopped bool
}

func read[T any](ctx context.Context, stream Stream, start streambed.Start, topics []string, use lifecycle.Use) iter.Seq2[Record[T], error] {
	// A value that is decoded on demand keeps its body.
	_, lazy := any(new(T)).(*converter.EncodedValue)
	req := streambed.ReadRequest{Start: start, Topics: topics, Reuse: !lazy}
	return func(yield func(Record[T], error) bool) {
		if err := readStream(ctx, stream, req, use, yield); err != nil {
			yield(Record[T]{}, err)
		}
	}
}

func readStream[T any](ctx context.Context, stream Stream, req streambed.ReadRequest, use lifecycle.Use, yield func(Record[T], error) bool) error {
	if err := req.Validate(); err != nil {
		return err
	}
	if stream.followsReuse {
		return readSuccession(ctx, stream, req, use, yield)
	}
	o, err := stream.open(ctx, use)
	if err == nil {
		_, err = readOpened(ctx, o, req, use, yield)
	}
	return err
}

// readOpened yields the records of one stream, and returns the read as it ended.
func readOpened[T any](ctx context.Context, o *opened, req streambed.ReadRequest, use lifecycle.Use, yield func(Record[T], error) bool) (*reading, error) {
	req.Stream = o.info.ID
	r := &reading{req: req, to: lifecycle.Unbounded}
	decoder, leave := joinSubscribers[T](o)
	defer leave()
	r.visit = func(records []streambed.Record, behind int64) bool {
		record, err := decoder.next(ctx, records, behind)
		if err != nil && !errors.As(err, new(*DecodeError)) {
			yield(Record[T]{}, err)
			r.stopped = true
		} else {
			r.stopped = !yield(record, err)
		}
		return !r.stopped
	}
	if err := o.narrow(r); err != nil {
		return r, err
	}
	r.req.AsOf = r.asOf(o.info.End, use)
	if use == lifecycle.ToFollow {
		return r, o.follow(ctx, r)
	}
	return r, o.snapshot(ctx, r)
}

// asOf returns the request's AsOf, given the stream's end. A read must skip no record because of a notice that it will not visit.
func (r *reading) asOf(end int64, use lifecycle.Use) int64 {
	switch {
	case r.oneRun:
		// A notice at the run's end may be the next run's, and a run that is open may end where it stands.
		return max(min(r.to, end)-1, 1)
	case use == lifecycle.ToLook:
		return max(end, 1)
	}
	return 0
}

// place says whether a record is to be visited, or else is beyond the read's end.
func (r *reading) place(record *streambed.Record) (wanted, beyond bool) {
	switch {
	case record.Offset < r.to || (record.Kind == streambed.Gap && record.From < r.to):
		return record.Offset >= r.from, false
	case record.Offset == r.to && (record.Kind == streambed.Superseded || record.Kind == streambed.Aborted):
		// The workflow's own notice begins the next run, and a run with no records has none to replace.
		return !r.oneRun || (record.Producer != "" && r.from < r.to), false
	}
	return false, true
}

// take visits a page's records.
func (r *reading) take(ctx context.Context, page *streambed.Page) error {
	for i := range page.Records {
		record := &page.Records[i]
		if err := ctx.Err(); err != nil {
			return context.Cause(ctx)
		}
		wanted, beyond := r.place(record)
		if r.done = beyond || (wanted && !r.visit(page.Records[i:], page.End-record.Offset)); r.done {
			return nil
		}
	}
	r.done = page.Next.Offset > r.to || (page.Next.Offset == r.to && !page.More) || page.Closed != ""
	r.req.Start, r.closed = r.req.Start.After(page.Next), page.Closed
	return nil
}

func (o *opened) snapshot(ctx context.Context, r *reading) error {
	r.to, r.done = min(r.to, o.info.End), o.info.ID == streambed.StreamID{} && r.req.Start.Cursor.IsZero()
	return o.readOut(ctx, r)
}

// readOut reads on to r.to, which the stream has reached.
func (o *opened) readOut(ctx context.Context, r *reading) error {
	for !r.done {
		page, err := o.p.process.Store.Read(ctx, r.req)
		if err == nil {
			err = r.take(ctx, &page)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// follow reads until the stream, or the one run that it is pinned to, ends.
func (o *opened) follow(ctx context.Context, r *reading) error {
	if r.to != lifecycle.Unbounded {
		return o.readOut(ctx, r)
	}
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(o.p.process.Context, func() { cancel(context.Cause(o.p.process.Context)) })()
	if o.info.Name.Owner != streambed.OwnerNone {
		watch, stop := o.p.owners.Watch(o.info.ID)
		defer stop()
		defer context.AfterFunc(watch, func() { cancel(context.Cause(watch)) })()
	}
	if o.only != nil {
		go func() { cancel(o.awaitRunEnd(waiting)) }()
	}
	unheard := o.info.Name.Owner != streambed.OwnerNone && o.info.Name.Run == ""
	subscriber := o.p.subscriberSet().Join(lag.Go, o.client.Namespace)
	defer subscriber.Leave()
	for page, err := range subscriber.Follow(o.p.process.Store.Follow(waiting, r.req)) {
		if err != nil && waiting.Err() != nil {
			err = context.Cause(waiting)
		}
		if errors.Is(err, context.DeadlineExceeded) && unheard {
			err = fmt.Errorf("%w: no record came, and %s had not started when the read began; check its id", err, o.info.Name)
		}
		unheard = unheard && page.End == 0
		if ended, ok := errors.AsType[runEnded](err); ok {
			r.to = int64(ended)
			return o.readOut(ctx, r)
		}
		if err == nil {
			err = o.cutAtRunEnd(ctx, r)
		}
		if err == nil {
			err = r.take(ctx, &page)
		}
		if err == nil {
			err = o.ownerLost(r.closed)
		}
		if err != nil || r.done {
			return err
		}
	}
	return nil
}

// ownerLost returns an error if the stream has closed, since it was opened, because its owner vanished.
// Nothing else could tell the subscriber why: a handle with no run now means the next owner with that id.
func (o *opened) ownerLost(closed streambed.Outcome) error {
	owner := o.info.Name.Owner
	if closed != streambed.Ended || o.info.Closed != "" || (owner != streambed.OwnerWorkflow && owner != streambed.OwnerActivity) {
		return nil
	}
	return fmt.Errorf("%w: Temporal no longer has %s: it was deleted, or expired before it was seen to close", streambed.ErrNotFound, o.info.Name)
}
