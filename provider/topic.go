package provider

import (
	"cmp"
	"fmt"
	"reflect"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
)

// A Topic is a label on records whose values have the type T. The zero Topic is
// the default one, [streambed.DefaultTopic].
//
// Values go through the client's data converter and codec. With a T of
// [converter.RawValue], payloads pass through the codec alone. A T of Payload,
// or Payloads, is refused: the converter would take it for a value like any other.
type Topic[T any] struct {
	name string
	// err is why the name is refused, which every use reports.
	err error
}

// NewTopic returns a topic. It is cheap: declare it once as a variable, or make it from a name chosen at run time.
func NewTopic[T any](name string) Topic[T] {
	return Topic[T]{name: name, err: streambed.ValidateName("topic", name)}
}

// Name returns the topic's name.
func (t Topic[T]) Name() string { return cmp.Or(t.name, streambed.DefaultTopic) }

// check refuses a topic that nothing can be produced on.
func (t Topic[T]) check() error { return cmp.Or(t.err, refusePayloadType(reflect.TypeFor[T]())) }

// refusePayloadType refuses the types that look as if they would pass payloads through, and do not.
func refusePayloadType(t reflect.Type) error {
	// Three levels reach through a pointer to a slice of pointers, and end a type that contains itself.
	inner := t
	for range 3 {
		if inner != nil && (inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice || inner.Kind() == reflect.Map) {
			inner = inner.Elem()
		}
	}
	if inner == payloadType || inner == payloadsType || (inner == rawValueType && t != rawValueType) {
		return badValue{fmt.Errorf("%w: a value of type %s would be converted like any other; for payloads as they are, use converter.RawValue", streambed.ErrInvalid, t)}
	}
	return nil
}

var (
	payloadType  = reflect.TypeFor[commonpb.Payload]()
	payloadsType = reflect.TypeFor[commonpb.Payloads]()
	rawValueType = reflect.TypeFor[converter.RawValue]()
)

// startAt checks the topic and an optional start.
func (t Topic[T]) startAt(starts []streambed.Start) (start streambed.Start, err error) {
	if len(starts) > 1 {
		return start, fmt.Errorf("%w: a read has one start, not %d", streambed.ErrInvalid, len(starts))
	}
	if len(starts) == 1 {
		start = starts[0]
	}
	return start, cmp.Or(t.err, start.Validate())
}
