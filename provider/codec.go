package provider

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A codec turns values into entries and back, for one stream.
type codec struct {
	// converter is the whole data converter, with its codecs.
	converter converter.DataConverter
	// values and payloads are its two stages, if it has codecs and can be taken apart. A value can then
	// be converted at once, and pass the codecs later with others. Otherwise both are nil.
	values   *codec
	payloads converter.PayloadCodec
	// opaque says that the converter is a user's own, and convertsBatches that it can also take many values in one call.
	opaque, convertsBatches bool
	// isDefault says that the converter is the SDK's default, whose JSON can be made and read without it.
	isDefault bool
	// contextFree says that the converter took nothing from its context, so it is like every other of its client and stream.
	contextFree bool
	// workflow is set in workflow code, whose errors a replay must meet again.
	workflow *workflowValues
	// client is set outside workflow code. Its metrics count the values that a reader cannot decode.
	client *temporal.Client

	sizes batchSizes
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
	c := bindCodec(converterFor(client, name), func(aware workflow.ContextAware) converter.DataConverter { return aware.WithContext(ctx) })
	c.client = client
	return c
}

func newWorkflowCodec(ctx workflow.Context, r *runstate.Run, name streambed.Name) *codec {
	c := bindCodec(converterFor(r.Client(), name), func(aware workflow.ContextAware) converter.DataConverter { return aware.WithWorkflowContext(ctx) })
	values := &workflowValues{valuesOf(r), r, ctx}
	for stage := c; stage != nil; stage = stage.values {
		stage.workflow = values
		if !c.isDefault {
			// A converter may call a service, and a task can hold many records.
			stage.converter, stage.isDefault = sdkhooks.PausingDeadlockDetection(ctx, stage.converter), false
		}
	}
	return c
}

// bindCodec returns the codec of a converter, which bind gives its context if it takes one.
func bindCodec(dc converter.DataConverter, bind func(workflow.ContextAware) converter.DataConverter) *codec {
	contextFree := true
	if aware, ok := dc.(workflow.ContextAware); ok {
		bound := bind(aware)
		contextFree = reflect.ValueOf(bound).Comparable() && bound == dc
		dc = bound
	}
	stages := sdkhooks.StagesOf(dc)
	c := &codec{converter: dc, payloads: stages.Codec, opaque: stages.Opaque, convertsBatches: stages.Batches, contextFree: contextFree}
	if stages.Codec != nil {
		c.values = &codec{converter: stages.Values}
	}
	c.firstStage().isDefault = stages.Values == converter.GetDefaultDataConverter()
	return c
}

// firstStage returns what makes a value into an entry, which is the whole codec unless that has two stages.
func (c *codec) firstStage() *codec { return cmp.Or(c.values, c) }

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
	if c.makesJSON(value) {
		// An error is left for the converter to put in its own words.
		if text, err := json.Marshal(value); err == nil {
			return streambed.Entry{Topic: topic, Metadata: jsonMetadata, Body: text}, nil
		}
	}
	payload, err := c.converter.ToPayload(value)
	if err == nil && payload == nil {
		err = fmt.Errorf("%w: the converter gave no payload", converter.ErrUnableToEncode)
	}
	if err != nil {
		return streambed.Entry{}, fmt.Errorf("streambed: encoding a %T for topic %q: %w", value, topic, err)
	}
	return c.entryOf(topic, payload), nil
}

func (c *codec) makesJSON(value any) bool { return c.isDefault && sdkhooks.MarshalsAsJSON(value) }

func (c *codec) entryOf(topic string, payload *commonpb.Payload) streambed.Entry {
	last := c.last.Load()
	if last == nil || !packs(*last, payload.GetMetadata()) {
		last = new(streambed.NewMetadata(payload.GetMetadata()))
		c.last.Store(last)
	}
	return streambed.Entry{Topic: topic, Metadata: *last, Body: payload.GetData()}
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
func (c *codec) decode(entry *streambed.Entry, into any) (err error) {
	// In workflow code a panic is the SDK's to handle.
	if c.workflow == nil {
		defer recoverConverter(&err)
	}
	if c.isDefault && entry.Metadata == jsonMetadata && sdkhooks.UnmarshalsAsJSON(into) {
		return unmarshalJSON(entry.Body, into)
	}
	metadata := c.lent.Swap(nil)
	if metadata == nil || !packs(entry.Metadata, *metadata) {
		metadata = new(unpack(entry.Metadata))
	}
	err = c.converter.FromPayload(&commonpb.Payload{Metadata: *metadata, Data: bytes.Clone(entry.Body)}, into)
	// A raw value is the payload itself, metadata and all.
	if _, raw := into.(*converter.RawValue); !raw {
		c.lent.Store(metadata)
	}
	return err
}

// unmarshalJSON does what the default converter would, with the same error.
func unmarshalJSON(data []byte, into any) error {
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%w: %s", converter.ErrUnableToDecode, err.Error())
	}
	return nil
}

// recoverConverter, when deferred, makes a panic in a user's converter or codec into an error.
func recoverConverter(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the data converter panicked: %v", cause)
	}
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
