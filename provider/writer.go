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
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

const (
	// importPause is how often an append asks again while its workflow imports records.
	importPause     = 50 * time.Millisecond
	fenceWatchDelay = 50 * time.Millisecond
	// onlyNotices is a topic that nobody writes to. Notices pass every filter.
	onlyNotices = "streambed.notices"
)

// A writer is one identity on one stream. Its producers share its sequence, and each encodes with its own codec.
type writer struct {
	sendQueue
	stream   atomic.Pointer[opened]
	finished sync.Map
	// held has, by topic, the first bytes of a character that the topic's next value must complete.
	held sync.Map
	// codecs has, by client, a codec of each client that writes here. A repeat may be any one's.
	codecs sync.Map
	// failed is the last Append, if it failed.
	failed atomic.Pointer[failedAppend]
	// refusal is set once the stream is known to refuse the producer for good.
	refusal atomic.Pointer[error]
	// unlisted is as in [temporal.Output], for an activity's writer.
	unlisted bool
	observer appendObserver
}

type failedAppend struct {
	client  *temporal.Client
	entries []streambed.Entry
}

func newWriter(o *opened, options streambed.ProducerOptions) *writer {
	w := new(writer)
	w.stream.Store(o)
	w.producer = streambed.NewProducer(writerStore{w}, o.info.ID, options)
	return w
}

// ID returns the producer's id.
func (w *writer) ID() string { return w.producer.ID() }

// awaitFence follows the stream's notices, so that a Send after the fence is refused at once, and not by the write that follows it.
func (w *writer) awaitFence(ctx context.Context) {
	// Most activities are over before it would matter.
	if flow.Pause(ctx, fenceWatchDelay, nil) != nil {
		return
	}
	o := w.stream.Load()
	req := streambed.ReadRequest{Stream: o.info.ID, Start: streambed.After(o.info.Latest).SkipTruncated(), Topics: []string{onlyNotices}}
	for page, err := range o.p.process.Store.Follow(ctx, req) {
		// After an error the store still refuses the write.
		if err != nil {
			return
		}
		for _, notice := range page.Records {
			if notice.Kind == streambed.Aborted && notice.Producer == w.ID() {
				w.refusal.Store(new(error(&streambed.AbortedError{Producer: notice.Producer, Outcome: notice.Outcome()})))
				return
			}
		}
	}
}

// beginNumberedWriter begins an attempt that the caller has numbered. A retry supersedes the earlier attempts at once, since it may never write.
func beginNumberedWriter(ctx context.Context, o *opened, options streambed.ProducerOptions) (*writer, error) {
	w := newWriter(o, options)
	if options.Attempt <= 1 || options.Sequence != 0 {
		return w, nil
	}
	_, err := writerStore{w}.Append(ctx, streambed.AppendRequest{Stream: o.info.ID, Producer: w.ID(), Attempt: options.Attempt})
	if isLeftForWrite(err) {
		return w, nil
	}
	return w, err
}

// isLeftForWrite reports whether a refusal to begin an attempt can wait for its first write: one that only repeats, or writes nothing, does no harm.
func isLeftForWrite(err error) bool {
	return errors.Is(err, streambed.ErrStreamClosed) || errors.As(err, new(*streambed.StaleAttemptError))
}

// share readies the writer for one more handle on its stream. One handle's OnlyRun must
// not bind another, so the writer lets go of it, and each producer then checks its own.
func (w *writer) share(o *opened) {
	if first := w.stream.Load(); first != o && first.only != nil {
		w.stream.Store(first.withoutRun())
	}
}

// end flushes, and reports text that will now never be completed.
func (w *writer) end(ctx context.Context) error {
	err := w.Flush(ctx)
	for topic := range w.held.Range {
		err = errors.Join(err, w.endText(topic.(string)))
	}
	return err
}

// endText reports, once, that a topic's text ends inside a character.
func (w *writer) endText(topic string) error {
	held := w.heldFor(topic)
	w.hold(topic, held, "")
	return unfinishedText(topic, held)
}

func (w *writer) heldFor(topic string) string {
	value, _ := w.held.Load(topic)
	held, _ := value.(string)
	return held
}

// hold replaces what is held for a topic. Nearly always that is nothing, before and after.
func (w *writer) hold(topic, before, after string) {
	if after != "" {
		w.held.Store(topic, after)
	} else if before != "" {
		w.held.Delete(topic)
	}
}

// append makes the retry of a failed Append the very same bytes, which is how the producer knows it for one.
// Another client's bytes never take the place of these, since they may not have passed this one's codec.
func (w *writer) append(ctx context.Context, client *temporal.Client, c *codec, entries []streambed.Entry) (streambed.Cursor, error) {
	if failed := w.failed.Load(); failed != nil && failed.client == client && len(failed.entries) == len(entries) {
		same, err := sameContent([]*codec{c}, failed.entries, entries)
		if err != nil {
			return streambed.Cursor{}, fmt.Errorf("streambed: comparing an append with the one that failed: %w", err)
		}
		if same == len(entries) {
			entries = failed.entries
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
		w.failed.Store(&failedAppend{client, kept})
	}
	return cursor, err
}

// A writerStore is the store as a writer's [streambed.Producer] sees it.
type writerStore struct{ writer *writer }

// Append is the store's, except that a repeat is compared before the codec, since
// encryption may give other bytes each time. Where the content is the same, the
// stored bytes take the place of the new ones and the store is asked again.
func (s writerStore) Append(ctx context.Context, req streambed.AppendRequest) (end streambed.Cursor, err error) {
	o, began := s.writer.stream.Load(), time.Now()
	defer func() {
		s.writer.observer.observeProducer(ctx, o, &req, began, end, err)
		if err != nil && !errors.Is(err, context.Canceled) {
			process.Count(o.client.Metrics(), process.AppendsRefused, "reason", process.Reason(err))
		}
	}()
	if err := o.checkOwner(ctx); err != nil {
		return streambed.Cursor{}, err
	}
	for {
		cursor, err := o.p.process.Store.Append(ctx, req)
		if errors.Is(err, protocol.ErrEarlierStage) && flow.Pause(ctx, importPause, nil) == nil {
			continue
		}
		conflict, ok := errors.AsType[*streambed.ConflictError](err)
		if !ok {
			return cursor, err
		}
		page, err := o.p.process.Store.Read(ctx, streambed.ReadRequest{Stream: req.Stream, Start: streambed.At(conflict.Offset)})
		if errors.As(err, new(*streambed.TruncatedError)) {
			continue
		} else if err != nil {
			return cursor, err
		}
		if req.Entries, err = s.writer.withStoredBytes(&req, page.Records, conflict); err != nil {
			return cursor, err
		}
	}
}
