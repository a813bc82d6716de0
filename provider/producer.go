package provider

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/clone"
	"github.com/streambed/streambed/provider/internal/lifecycle"
)

const (
	// An opaque converter is taken to call a service once slowCallsToQueue calls in a row have each taken slowCall.
	slowCall         = 200 * time.Microsecond
	slowCallsToQueue = 3
)

// A Producer appends values to one topic from outside workflow code. It is safe
// for concurrent use. [streambed.Producer] says how appends are retried and batched.
//
// The strings of a topic may split a character between them: its first bytes are held
// back and start the next value. Other text that is not UTF-8 is refused with [streambed.ErrInvalid].
type Producer[T any] struct {
	topic string
	*outlet
}

// An outlet is one handle's way into a writer, which others may share.
type outlet struct {
	writer *writer
	stream *opened
	codec  *codec
	// sender is the codec of Send. It is not cancelled with its context, since what Send has accepted must be written.
	sender *codec
	// slowCalls counts the last calls of an opaque converter that were all slow.
	slowCalls atomic.Int32
}

// Producer returns the running activity's producer on its workflow's stream or,
// for a standalone activity, on its own. See also [ActivityStream]. If the workflow
// shares an ancestor's stream, the producer is on that one.
//
// All that an attempt opens, on any topic, share its identity and one sequence.
// What they were sent is flushed before the activity's result is reported, and the
// activity fails if that fails.
//
// The stream follows what Temporal decides. What an attempt wrote is superseded if the activity
// is retried, or its workflow is retried or reset; but see [Checkpoint]. Once the workflow has
// moved on from the activity, its writes are refused with a [*streambed.AbortedError].
func (t Topic[T]) Producer(ctx context.Context) (*Producer[T], error) {
	a := attemptOf(ctx)
	if a == nil {
		return nil, fmt.Errorf("%w: Producer needs the context of an activity whose client has the plugin; elsewhere use ProducerOn", ErrNoProvider)
	}
	return t.ProducerOn(ctx, a.output(), streambed.ProducerOptions{})
}

// ProducerOn returns a producer on any stream. With no ID in options it is unique,
// except in an activity, where it has the activity's identity as with [Topic.Producer], and
// in a Nexus handler, where it has the request's and a retry supersedes what it wrote.
// Both flush what they have sent before their result.
//
// In those two, a stream that is named by [StreamName] can be in a namespace that the
// provider has no client for. Values then pass through the codec of the worker's client.
func (t Topic[T]) ProducerOn(ctx context.Context, stream Stream, options streambed.ProducerOptions) (*Producer[T], error) {
	began := time.Now()
	producer, err := t.openProducer(ctx, stream, options)
	if p := stream.p; p != nil && p.tracer != nil {
		p.tracer.Opened(ctx, began, err)
	}
	return producer, err
}

func (t Topic[T]) openProducer(ctx context.Context, stream Stream, options streambed.ProducerOptions) (*Producer[T], error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	if options.ID != "" {
		if err := streambed.ValidateName("producer", options.ID); err != nil {
			return nil, err
		}
	}
	open, writerFor := func(ctx context.Context, s Stream) (*opened, error) { return s.open(ctx, lifecycle.ToWrite) }, beginNumberedWriter
	if i := invokerOf(ctx); i != nil {
		open, writerFor = i.open, i.writer
	}
	if a := attemptOf(ctx); a != nil && options == (streambed.ProducerOptions{}) {
		stream = a.forOwnWriter(stream)
	}
	o, err := open(ctx, stream)
	if err != nil {
		return nil, err
	}
	w, err := writerFor(ctx, o, options)
	if err != nil {
		return nil, err
	}
	// The stream may have been opened before, with a context from which the converter took other values.
	c := newCodec(ctx, o.client, o.info.Name)
	w.codecs.Store(o.client, c)
	sender := c
	if !c.contextFree {
		sender = newCodec(context.WithoutCancel(ctx), o.client, o.info.Name)
	}
	return &Producer[T]{t.Name(), &outlet{writer: w, stream: o, codec: c, sender: sender}}, nil
}

// An AnyProducer is a [*Producer] of any type.
type AnyProducer interface{ shared() *outlet }

// Alongside returns a producer of this topic that shares other's stream, codec, identity and sequence.
func (t Topic[T]) Alongside(other AnyProducer) (*Producer[T], error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	return &Producer[T]{t.Name(), other.shared()}, nil
}

func (o *outlet) shared() *outlet { return o }

// admit says why the topic takes no value through this handle, if it does not.
func (o *outlet) admit(ctx context.Context, topic string) error {
	if refusal := o.writer.refusal.Load(); refusal != nil {
		return *refusal
	}
	if _, finished := o.writer.finished.Load(topic); finished {
		return fmt.Errorf("%w: producer %q has finished %q", ErrFinished, o.writer.ID(), topic)
	}
	return o.checkRun(ctx)
}

// checkRun applies the handle's OnlyRun, unless the writer does that with each write.
func (o *outlet) checkRun(ctx context.Context) error {
	if o.stream != o.writer.stream.Load() {
		return o.stream.checkRun(ctx)
	}
	return nil
}

// prepare is [codec.prepare]. Held bytes that it reports are dropped, so that the next value is taken.
func (o *outlet) prepare(c *codec, topic, held string, value any) (pending, string, error) {
	item, rest, err := c.prepare(topic, held, value)
	if errors.Is(err, errUnfinishedText) {
		o.writer.held.Delete(topic)
	}
	return item, rest, err
}

// prepareToSend is prepare for a value that its caller may change once Send has returned.
//
// An opaque converter cannot be asked whether it takes a value without its codec being called too. So it
// is called at once, and its refusal is Send's own, unless it is so slow that a copy of the value must wait for a batch.
func (o *outlet) prepareToSend(topic, held string, value any) (pending, string, error) {
	c := o.sender
	if !c.convertsBatches {
		return o.prepare(c, topic, held, value)
	}
	if o.slowCalls.Load() >= slowCallsToQueue {
		if copied, ok := clone.Of(value); ok {
			if item, ok := c.unconverted(topic, held, copied); ok {
				return item, "", nil
			}
		}
		return o.prepare(c, topic, held, value)
	}
	began := time.Now()
	item, rest, err := o.prepare(c, topic, held, value)
	if time.Since(began) < slowCall {
		o.slowCalls.Store(0)
	} else if err == nil {
		o.slowCalls.Add(1)
	}
	return item, rest, err
}

// prepareToAppend returns the entries of values that follow the held bytes, and the bytes to hold after them.
func (p *Producer[T]) prepareToAppend(held string, values []T) (_ []streambed.Entry, rest string, err error) {
	items, rest := make([]pending, len(values)), held
	for i := range values {
		value := any(values[i])
		if item, ok := p.codec.unconverted(p.topic, rest, value); ok {
			items[i] = item
		} else if items[i], rest, err = p.prepare(p.codec, p.topic, rest, value); err != nil {
			return nil, "", err
		}
	}
	if _, err := encodePending(items); err != nil {
		return nil, "", err
	}
	return entriesOf(items), rest, nil
}

// ID returns the producer's id, as readers see it.
func (p *Producer[T]) ID() string { return p.writer.ID() }

// Append writes values atomically and returns the cursor after the last, once they are durable.
// With no values it only flushes, and returns the cursor after the producer's last record.
func (p *Producer[T]) Append(ctx context.Context, values ...T) (streambed.Cursor, error) {
	if len(values) == 0 {
		return p.writer.Append(ctx)
	}
	if err := p.admit(ctx, p.topic); err != nil {
		return streambed.Cursor{}, err
	}
	held := p.writer.heldFor(p.topic)
	entries, rest, err := p.prepareToAppend(held, values)
	if err != nil {
		return streambed.Cursor{}, err
	}
	cursor, err := p.writer.append(ctx, p.stream.client, p.codec, entries)
	// A failure leaves what is held as it was, so that a retry makes the same entries.
	if err == nil {
		p.writer.hold(p.topic, held, rest)
	}
	return cursor, err
}

// Send queues a value and returns, waiting only while the queue is full. The value may then be changed.
// A write that fails is reported by the next call. So is a codec that fails: the values stay queued, and each
// later call tries them again first.
func (p *Producer[T]) Send(ctx context.Context, value T) error {
	if err := p.admit(ctx, p.topic); err != nil {
		return err
	}
	held := p.writer.heldFor(p.topic)
	item, rest, err := p.prepareToSend(p.topic, held, value)
	if err == nil {
		err = p.writer.Send(ctx, item)
	}
	if err == nil {
		p.writer.hold(p.topic, held, rest)
	}
	return err
}

// Flush waits until all that was sent is durable.
func (p *Producer[T]) Flush(ctx context.Context) error { return p.writer.Flush(ctx) }

// Finish writes the producer's one [streambed.Finish] record on the topic, however
// often it is called, and flushes. Values after it are refused with [ErrFinished].
// If the topic's text ended inside a character, it does all that and then returns an error.
func (p *Producer[T]) Finish(ctx context.Context) error {
	w := p.writer
	if _, already := w.finished.LoadOrStore(p.topic, true); !already {
		err := p.checkRun(ctx)
		if err == nil {
			err = w.Send(ctx, pending{entry: streambed.Entry{Kind: streambed.Finish, Topic: p.topic}})
		}
		if err != nil {
			w.finished.Delete(p.topic)
			return err
		}
	}
	if err := w.Flush(ctx); err != nil {
		return err
	}
	return w.endText(p.topic)
}
