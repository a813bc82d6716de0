package provider

import (
	"context"
	"iter"

	"github.com/streambed/streambed"
)

// Subscribe follows the topic from start, or from the beginning, waiting for
// records. It ends after the last one once the workflow has closed, and otherwise
// only with an error. After a [*DecodeError] the loop may go on.
//
// Besides data it yields [streambed.Finish] records and [streambed.Superseded] notices.
func (t Topic[T]) Subscribe(ctx context.Context, stream Stream, start ...streambed.Start) iter.Seq2[Record[T], error] {
	from, err := t.startAt(start)
	if err != nil {
		return func(yield func(Record[T], error) bool) { yield(Record[T]{}, err) }
	}
	return subscribe[T](ctx, stream, from, []string{t.Name()})
}

func subscribe[T any](ctx context.Context, stream Stream, start streambed.Start, topics []string) iter.Seq2[Record[T], error] {
	return func(yield func(Record[T], error) bool) {
		req := streambed.ReadRequest{Start: start, Topics: topics}
		var o *opened
		err := req.Validate()
		if err == nil {
			o, err = stream.open(ctx, false)
		}
		if err == nil {
			req.Stream = o.info.ID
			err = o.follow(ctx, req, func(r *streambed.Record) bool { return yield(decodeRecord[T](o.codec, req.Stream, r)) })
		}
		if err != nil {
			yield(Record[T]{}, err)
		}
	}
}

// follow visits records until the stream ends or visit returns false.
func (o *opened) follow(ctx context.Context, req streambed.ReadRequest, visit func(*streambed.Record) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	vigil, leave := o.p.keepVigil(req.Stream)
	defer leave()
	defer context.AfterFunc(vigil, func() { cancel(context.Cause(vigil)) })()

	for page, err := range o.p.store.Follow(ctx, req) {
		if err != nil {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		}
		for i := range page.Records {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if !visit(&page.Records[i]) {
				return nil
			}
		}
	}
	return nil
}
