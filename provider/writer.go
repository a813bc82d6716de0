package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// importPause is how often an append asks again while its workflow imports records.
const importPause = 50 * time.Millisecond

// A writer is one identity on one stream, shared by its producers of every topic.
type writer struct {
	*streambed.Producer
	stream   *opened
	finished sync.Map
	// failed is the last Append, if it failed.
	failed atomic.Pointer[[]streambed.Entry]
}

// newWriter has a retry supersede the earlier attempts at once, since it may never write.
func newWriter(ctx context.Context, o *opened, options streambed.ProducerOptions) (*writer, error) {
	w := &writer{Producer: streambed.NewProducer(o, o.info.ID, options), stream: o}
	if options.Attempt <= 1 || options.Sequence != 0 {
		return w, nil
	}
	_, err := o.Append(ctx, streambed.AppendRequest{Stream: o.info.ID, Producer: w.ID(), Attempt: w.Attempt()})
	// These are left for a write to report: an attempt that only repeats, or writes nothing, does no harm.
	if errors.Is(err, streambed.ErrStreamClosed) || errors.As(err, new(*streambed.StaleAttemptError)) {
		err = nil
	}
	return w, err
}

func (w *writer) entry(topic string, value any) (streambed.Entry, error) {
	if _, finished := w.finished.Load(topic); finished {
		return streambed.Entry{}, fmt.Errorf("%w: producer %q has finished %q", ErrFinished, w.ID(), topic)
	}
	return w.stream.codec.encode(topic, value)
}

// append makes the retry of a failed Append the very same bytes, which is how the producer knows it for one.
func (w *writer) append(ctx context.Context, entries []streambed.Entry) (streambed.Cursor, error) {
	if failed := w.failed.Load(); failed != nil {
		var codecErr error
		retry := slices.EqualFunc(*failed, entries, func(a, b streambed.Entry) (same bool) {
			same, codecErr = w.stream.codec.same(&a, &b)
			return same && codecErr == nil
		})
		if codecErr != nil {
			return streambed.Cursor{}, fmt.Errorf("streambed: comparing an append with the one that failed: %w", codecErr)
		} else if retry {
			entries = *failed
		}
	}
	cursor, err := w.Append(ctx, entries...)
	if err == nil {
		w.failed.Store(nil)
	} else if !errors.As(err, new(*streambed.LimitError)) && !errors.Is(err, streambed.ErrInvalid) {
		kept := slices.Clone(entries)
		for i := range kept {
			kept[i].Body = slices.Clone(kept[i].Body)
		}
		w.failed.Store(&kept)
	}
	return cursor, err
}

// Append is the store's, except that a repeat is compared before the codec, since
// encryption may give other bytes each time. Where the content is the same, the
// stored bytes take the place of the new ones and the store is asked again.
func (o *opened) Append(ctx context.Context, req streambed.AppendRequest) (_ streambed.Cursor, err error) {
	defer func() {
		if err != nil && !errors.Is(err, context.Canceled) {
			count(o.link.metrics(), appendsRefused, "reason", reasonFor(err))
		}
	}()
	if err := o.checkOwner(ctx); err != nil {
		return streambed.Cursor{}, err
	}
	defer o.link.test.moved(o.info.Name)
	for {
		cursor, err := o.p.store.Append(ctx, req)
		if errors.Is(err, streambed.ErrEarlierStage) && flow.Pause(ctx, importPause, nil) == nil {
			continue
		}
		conflict, ok := errors.AsType[*streambed.ConflictError](err)
		if !ok {
			return cursor, err
		}
		page, err := o.p.store.Read(ctx, streambed.ReadRequest{Stream: req.Stream, Start: streambed.At(conflict.Offset)})
		if errors.As(err, new(*streambed.TruncatedError)) {
			continue
		} else if err != nil {
			return cursor, err
		}
		req.Entries = slices.Clone(req.Entries)
		for _, r := range page.Records {
			i := r.Sequence - req.Sequence
			if r.Kind.IsNotice() || r.Producer != req.Producer || r.Attempt != req.Attempt || i < 0 || i >= int64(len(req.Entries)) {
				continue
			}
			if same, err := o.codec.same(&r.Entry, &req.Entries[i]); err != nil {
				return cursor, fmt.Errorf("streambed: comparing a repeat with offset %d: %w", r.Offset, err)
			} else if !same {
				conflict.Sequence, conflict.Offset = r.Sequence, r.Offset
				return cursor, conflict
			}
			req.Entries[i] = r.Entry
		}
	}
}
