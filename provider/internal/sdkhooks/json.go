package sdkhooks

import (
	"reflect"
	"sync"

	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"
)

// The default converter gives most values to package json, but first offers each to four other converters and then makes
// a Payload with a map. That takes longer than the JSON of a token does.

// specialTypes are those that it treats in some other way. The last is a message of gogo/protobuf.
var specialTypes = []reflect.Type{
	reflect.TypeFor[converter.ValueWithTransferTypeConverter](),
	reflect.TypeFor[proto.Message](),
	reflect.TypeFor[interface{ ProtoMessage() }](),
}

var jsonTypes sync.Map

// MarshalsAsJSON reports whether the default converter's payload for a value is just what json.Marshal makes of it.
func MarshalsAsJSON(value any) bool {
	switch value.(type) {
	case string:
		return true
	case nil, []byte:
		return false
	}
	v := reflect.ValueOf(value)
	return isJSONType(v.Type()) && (v.Kind() != reflect.Pointer || !v.IsNil())
}

// UnmarshalsAsJSON reports whether the default converter just calls json.Unmarshal to decode a payload of JSON into this.
func UnmarshalsAsJSON(into any) bool { return into != nil && isJSONType(reflect.TypeOf(into)) }

func isJSONType(t reflect.Type) bool {
	if known, ok := jsonTypes.Load(t); ok {
		return known.(bool)
	}
	plain := t != reflect.TypeFor[converter.RawValue]() && t != reflect.TypeFor[*converter.RawValue]()
	for _, special := range specialTypes {
		plain = plain && !t.Implements(special) && !reflect.PointerTo(t).Implements(special)
	}
	jsonTypes.Store(t, plain)
	return plain
}
