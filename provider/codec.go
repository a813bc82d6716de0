package provider

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A codec turns values into entries and back, for one stream.
type codec struct {
	converter converter.DataConverter
	// workflow is set in workflow code, whose errors a replay must meet again.
	workflow *workflowValues
	// last spares packing the same metadata for every record.
	last atomic.Pointer[streambed.Metadata]
	// lent spares unpacking it. A converter may change or keep it, so a decode checks it as it takes it.
	lent atomic.Pointer[map[string][]byte]
}

// converterFor gives every writer and reader of a stream the same serialization
// context, its owner's, so that any of them can decode what another encoded.
func converterFor(client *temporal.Client, name streambed.Name) converter.DataConverter {
	dc := client.Converter()
	if dc == nil {
		dc = converter.GetDefaultDataConverter()
	}
	switch name.Owner {
	case streambed.OwnerNone:
		return dc
	case streambed.OwnerActivity:
		return converter.WithDataConverterSerializationContext(dc, converter.ActivitySerializationContext{Namespace: name.Namespace})
	default:
		return converter.WithDataConverterSerializationContext(dc, converter.WorkflowSerializationContext{Namespace: name.Namespace, WorkflowID: name.ID})
	}
}

func newCodec(ctx context.Context, client *temporal.Client, name streambed.Name) *codec {
	dc := converterFor(client, name)
	if aware, ok := dc.(workflow.ContextAware); ok {
		dc = aware.WithContext(ctx)
	}
	return &codec{converter: dc}
}

func newWorkflowCodec(ctx workflow.Context, r *runstate.Run, name streambed.Name) *codec {
	dc := converterFor(r.Client(), name)
	if r.Client().Converter() != nil {
		// A codec may call a service, and a task can hold many records.
		dc = workflow.DataConverterWithoutDeadlockDetection(dc)
	}
	if aware, ok := dc.(workflow.ContextAware); ok {
		dc = aware.WithWorkflowContext(ctx)
	}
	return &codec{converter: dc, workflow: &workflowValues{valuesOf(r), r, ctx}}
}

// encodeWhole refuses a value that readers would not get as it is. Its entry may share memory with value.
func (c *codec) encodeWhole(topic string, value any) (streambed.Entry, error) {
	if err := refusePayloadType(reflect.TypeOf(value)); err != nil {
		return streambed.Entry{}, err
	}
	entry, err := c.convert(topic, value)
	if err == nil {
		err = c.checkText(&entry, value)
	}
	return entry, err
}

// convert takes whatever the converter makes of a value.
func (c *codec) convert(topic string, value any) (streambed.Entry, error) {
	payload, err := c.converter.ToPayload(value)
	if err == nil && payload == nil {
		err = fmt.Errorf("%w: the converter gave no payload", converter.ErrUnableToEncode)
	}
	if err != nil {
		return streambed.Entry{}, fmt.Errorf("streambed: encoding a %T for topic %q: %w", value, topic, err)
	}
	last := c.last.Load()
	if last == nil || !packs(*last, payload.GetMetadata()) {
		last = new(streambed.NewMetadata(payload.GetMetadata()))
		c.last.Store(last)
	}
	return streambed.Entry{Topic: topic, Metadata: *last, Body: payload.GetData()}, nil
}

// isBadValue tells an error that will come again on every replay from one, such as a codec's, that may not.
func isBadValue(err error) bool {
	return errors.Is(err, converter.ErrUnableToEncode) || errors.Is(err, converter.ErrUnableToFindConverter) || errors.As(err, new(badValue))
}

// A badValue refuses a value that the converter would take, and spoil.
type badValue struct{ error }

func (e badValue) Unwrap() error { return e.error }

func unpack(metadata streambed.Metadata) map[string][]byte {
	pairs := map[string][]byte{}
	for key, value := range metadata.All() {
		pairs[key] = []byte(value)
	}
	return pairs
}

// decode copies the body, which other readers share and a converter may hand to the user.
func (c *codec) decode(entry *streambed.Entry, into any) error {
	metadata := c.lent.Swap(nil)
	if metadata == nil || !packs(entry.Metadata, *metadata) {
		metadata = new(unpack(entry.Metadata))
	}
	err := c.converter.FromPayload(&commonpb.Payload{Metadata: *metadata, Data: bytes.Clone(entry.Body)}, into)
	// A raw value is the payload itself, metadata and all.
	if _, raw := into.(*converter.RawValue); !raw {
		c.lent.Store(metadata)
	}
	return err
}

// packs reports whether packed holds just these pairs.
func packs(packed streambed.Metadata, pairs map[string][]byte) bool {
	count := 0
	for key, value := range packed.All() {
		if kept, ok := pairs[key]; !ok || string(kept) != value {
			return false
		}
		count++
	}
	return count == len(pairs)
}

// plain returns an entry's payload as it was before the codec.
func (c *codec) plain(entry *streambed.Entry) (*commonpb.Payload, error) {
	var raw converter.RawValue
	err := c.decode(entry, &raw)
	return raw.Payload(), err
}

// same reports whether two entries hold the same content, however they were encrypted.
func (c *codec) same(a, b *streambed.Entry) (bool, error) {
	if a.Kind != b.Kind || a.Topic != b.Topic || a.Kind != streambed.Data {
		return a.Kind == b.Kind && a.Topic == b.Topic, nil
	}
	plainA, errA := c.plain(a)
	plainB, errB := c.plain(b)
	return proto.Equal(plainA, plainB), errors.Join(errA, errB)
}

func decodeRecord[T any](c *codec, stream streambed.StreamID, r *streambed.Record) (Record[T], error) {
	record := Record[T]{
		Kind: r.Kind, Outcome: r.Outcome(), Cursor: r.Cursor(stream), Offset: r.Offset, From: r.From, Topic: r.Topic,
		Producer: r.Producer, Attempt: r.Attempt, Sequence: r.Sequence, Time: r.Time,
	}
	var value T
	if lazy, ok := any(&value).(*converter.EncodedValue); ok {
		*lazy = &encodedValue{c, r.Entry, r.Offset}
	} else if r.Kind == streambed.Data {
		if err := (&encodedValue{c, r.Entry, r.Offset}).Get(&value); err != nil {
			return record, err
		}
	}
	record.Value = value
	return record, nil
}

// An encodedValue is a record's value, decoded on demand.
type encodedValue struct {
	codec  *codec
	entry  streambed.Entry
	offset int64
}

func (v *encodedValue) HasValue() bool { return v.entry.Kind == streambed.Data }

func (v *encodedValue) Get(into any) error {
	if !v.HasValue() {
		return &DecodeError{Topic: v.entry.Topic, Offset: v.offset, Cause: fmt.Errorf("a %s record has no value", v.entry.Kind)}
	}
	if t := reflect.TypeOf(into); t != nil && t.Kind() == reflect.Pointer {
		if err := refusePayloadType(t.Elem()); err != nil && v.codec.workflow.refuses() {
			return err
		}
	}
	for tries := 1; ; tries++ {
		err := v.codec.decode(&v.entry, into)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, converter.ErrEncodingIsNotSupported):
			err = fmt.Errorf("%w; give this client the DataConverter and codec of the writer", err)
		case errors.Is(err, converter.ErrUnableToDecode), tries == maxDecodeTries:
		default:
			// A codec's failure may pass, so it must not look like a record to skip.
			if _, err := v.codec.plain(&v.entry); err != nil {
				return v.codec.failed(fmt.Errorf("streambed: the codec cannot decode the record at offset %d: %w", v.offset, err))
			}
			continue
		}
		return &DecodeError{Topic: v.entry.Topic, Offset: v.offset, Cause: err}
	}
}

// maxDecodeTries is how often a value must fail, with the codec alone succeeding in between, for the converter to be blamed.
const maxDecodeTries = 8

func (c *codec) failed(err error) error {
	if w := c.workflow; w != nil {
		return w.run.FailOutsideQuery(w.ctx, err)
	}
	return err
}
