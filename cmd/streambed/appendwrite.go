package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/recordjson"
	"github.com/streambed/streambed/protocol"
)

// write sends the inputs, and says what was written whether or not it gets to their end.
func (a *appender) write(ctx context.Context, store protocol.Store, info *streambed.Info, paths []string) error {
	sending, failed := context.WithCancelCause(ctx)
	defer failed(nil)
	s := &sender{store: store, failed: failed}
	s.producer = streambed.NewProducer(s, info.ID, streambed.ProducerOptions{ID: a.producer})
	a.producer = s.producer.ID()
	before, err := store.DescribeProducer(ctx, info.ID, a.producer)
	if err != nil {
		return err
	}
	var durable int64
	var last place
	var writeErr error
	work := func() error {
		err := interruptible(sending, func() error { return a.send(sending, s, paths) })
		durable, last, writeErr = s.finish(ctx)
		if writeErr != nil {
			return cmp.Or(context.Cause(sending), writeErr)
		}
		return err
	}
	if slices.Contains(paths, "-") && isTerminal(os.Stdin) {
		a.notef("Type one record on each line, then Ctrl-D.")
		err = work()
	} else {
		err = a.withProgress(func() string { return "Appended " + count(s.durable.Load(), "record") }, work)
	}

	repeated := min(durable, before.Next)
	result := appendedJSON{namedJSON{info.ID, info.Name}, a.producer, durable - repeated, repeated, *cmp.Or(s.cursor.Load(), &streambed.Cursor{})}
	summary := fmt.Sprintf("Appended %s to %s", count(result.Appended, "record"), subject(info.Name))
	if result.Appended > 0 {
		summary += fmt.Sprintf(", the last at offset %d", result.Cursor.Offset-1)
	}
	if repeated > 0 {
		summary += fmt.Sprintf("; producer %s had already written the first %s", shellWord(a.producer), count(repeated, "record"))
	}
	a.result(result, "%s.", summary)
	if err != nil {
		return fmt.Errorf("%w\n%s", err, a.aftermath(err, durable, last, writeErr != nil))
	}
	return nil
}

func (a *appender) send(ctx context.Context, s *sender, paths []string) error {
	metadata := recordjson.JSONMetadata
	if a.format.raw {
		metadata = recordjson.BytesMetadata
	}
	for _, path := range paths {
		in, err := openInput(path)
		if err != nil {
			return err
		}
		err = a.format.read(in.name, in.file, func(at place, body []byte) error {
			return s.send(ctx, at, streambed.Entry{Topic: a.topic, Metadata: metadata, Body: body})
		})
		if in.close(); err != nil {
			return err
		}
	}
	return nil
}

// aftermath says what an append that stopped has left in the stream, and how to go on.
func (a *appender) aftermath(err error, durable int64, last place, writeFailed bool) string {
	conflict := errors.As(err, new(*streambed.ConflictError)) || errors.As(err, new(*streambed.StaleAttemptError)) ||
		errors.As(err, new(*streambed.AbortedError))
	if errors.Is(err, streambed.ErrProducerForgotten) {
		return "Look at the stream's records, and append what they lack with no --producer."
	}
	refused := conflict || errors.Is(err, streambed.ErrStreamClosed) || errors.As(err, new(*streambed.NoSpaceError)) || codeOf(err) == exitDenied
	written := "Nothing was written."
	switch inDoubt := writeFailed && !refused; {
	case inDoubt && durable == 0:
		written = "The first lines may or may not have been written."
	case inDoubt:
		written = fmt.Sprintf("The input is written through %s, and perhaps further.", last)
	case durable > 0:
		written = fmt.Sprintf("The input is written through %s, and no further.", last)
	case !conflict:
		return written
	}
	if conflict {
		return written + " This producer has written other records: leave out --producer, or give this input an id of its own."
	}
	return written + " To add the rest, append the same input again with --producer " + shellWord(a.producer) + "."
}
