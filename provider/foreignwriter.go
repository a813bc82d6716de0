package provider

import (
	"context"

	"golang.org/x/time/rate"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web"
)

// A foreignWriter is the [web.AttemptWriter] of a foreign activity. Its requests bring their own sequences, so it keeps none.
type foreignWriter struct {
	claim  *claim
	writer *writer
	codec  *codec
	// rechecks paces the question of whether the attempt is still running.
	rechecks *rate.Limiter
}

// isOver asks Temporal, if that is due.
func (w *foreignWriter) isOver(ctx context.Context) bool {
	if !w.rechecks.Allow() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, recheckTimeout)
	defer cancel()
	return w.claim.isOver(ctx)
}

func (w *foreignWriter) Encoder() web.Encoder {
	if !w.writer.stream.Load().client.Converts() {
		return nil
	}
	return w.codec.encodePosted
}

func (w *foreignWriter) Append(ctx context.Context, sequence int64, entries []streambed.Entry) (streambed.Cursor, error) {
	if refusal := w.writer.refusal.Load(); refusal != nil {
		return streambed.Cursor{}, *refusal
	}
	if len(entries) == 0 {
		return streambed.Cursor{}, w.fence(ctx)
	}
	return writerStore{w.writer}.Append(ctx, streambed.AppendRequest{
		Stream: w.writer.stream.Load().info.ID, Producer: w.writer.ID(), Attempt: w.writer.producer.Attempt(), Sequence: sequence, Entries: entries,
	})
}

// fence returns the error of an attempt that has been fenced or replaced.
func (w *foreignWriter) fence(ctx context.Context) error {
	o, id, attempt := w.writer.stream.Load(), w.writer.ID(), w.writer.producer.Attempt()
	switch now, err := o.p.process.Store.DescribeProducer(ctx, o.info.ID, id); {
	case err != nil:
		return err
	case now.Attempt > attempt:
		return &streambed.StaleAttemptError{Producer: id, Attempt: attempt, Newest: now.Attempt}
	case now.Ended != "":
		return &streambed.AbortedError{Producer: id, Outcome: now.Ended}
	}
	return nil
}
