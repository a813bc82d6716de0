package provider

import (
	"context"
	"fmt"

	"github.com/streambed/streambed"
)

// A Producer appends values to one topic from outside workflow code. It is safe
// for concurrent use. [streambed.Producer] says how appends are retried and batched.
type Producer[T any] struct {
	topic  string
	writer *writer
}

// Producer returns the running activity's producer on its workflow's stream or,
// for a standalone activity, on its own. See also [ActivityStream].
//
// All that an attempt opens, on any topic, share its identity and one sequence.
// Opening one in a retry supersedes what the earlier attempts wrote, so open it
// first. What they were sent is flushed before the activity's result is reported,
// and the activity fails if that fails.
func (t Topic[T]) Producer(ctx context.Context) (*Producer[T], error) {
	a := attemptOf(ctx)
	if a == nil {
		return nil, fmt.Errorf("%w: Producer needs the context of an activity whose client has the plugin; elsewhere use ProducerOn", ErrNoProvider)
	}
	return t.ProducerOn(ctx, a.stream(ctx, false), streambed.ProducerOptions{})
}

// ProducerOn returns a producer on any stream. With no ID in options it is unique,
// except in an activity, where it has the activity's identity as with [Topic.Producer].
func (t Topic[T]) ProducerOn(ctx context.Context, stream Stream, options streambed.ProducerOptions) (*Producer[T], error) {
	return t.produce(func() (*writer, error) {
		if options.ID != "" {
			if err := streambed.ValidateName("producer", options.ID); err != nil {
				return nil, err
			}
		}
		if a := attemptOf(ctx); a != nil {
			return a.writer(ctx, stream, options)
		}
		o, err := stream.open(ctx, toWrite)
		if err != nil {
			return nil, err
		}
		return newWriter(ctx, o, options)
	})
}

// An AnyProducer is a [*Producer] of any type.
type AnyProducer interface{ shared() *writer }

// Alongside returns a producer of this topic that shares other's stream, identity and sequence.
func (t Topic[T]) Alongside(other AnyProducer) (*Producer[T], error) {
	return t.produce(func() (*writer, error) { return other.shared(), nil })
}

func (p *Producer[T]) shared() *writer { return p.writer }

func (t Topic[T]) produce(open func() (*writer, error)) (*Producer[T], error) {
	if t.err != nil {
		return nil, t.err
	}
	w, err := open()
	if err != nil {
		return nil, err
	}
	return &Producer[T]{topic: t.Name(), writer: w}, nil
}

// ID returns the producer's id, as readers see it.
func (p *Producer[T]) ID() string { return p.writer.ID() }

// Append writes values atomically and returns the cursor after the last, once they are durable.
func (p *Producer[T]) Append(ctx context.Context, values ...T) (streambed.Cursor, error) {
	entries := make([]streambed.Entry, len(values))
	for i := range values {
		var err error
		if entries[i], err = p.writer.entry(p.topic, values[i]); err != nil {
			return streambed.Cursor{}, err
		}
	}
	return p.writer.append(ctx, entries)
}

// Send queues a value and returns, waiting only while the queue is full. A write
// that fails is reported by the next call.
func (p *Producer[T]) Send(ctx context.Context, value T) error {
	entry, err := p.writer.entry(p.topic, value)
	if err != nil {
		return err
	}
	return p.writer.Send(ctx, entry)
}

// Flush waits until all that was sent is durable.
func (p *Producer[T]) Flush(ctx context.Context) error { return p.writer.Flush(ctx) }

// Finish writes the producer's one [streambed.Finish] record on the topic, however
// often it is called, and flushes. Values after it are refused with [ErrFinished].
func (p *Producer[T]) Finish(ctx context.Context) error {
	w := p.writer
	if _, already := w.finished.LoadOrStore(p.topic, true); !already {
		if err := w.Send(ctx, streambed.Entry{Kind: streambed.Finish, Topic: p.topic}); err != nil {
			w.finished.Delete(p.topic)
			return err
		}
	}
	return w.Flush(ctx)
}
