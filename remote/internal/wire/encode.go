// Package wire holds the code generated from store.proto, and turns the store's
// types into those messages and back.
//
// A struct's field and a message's are paired by name, whatever the case and the
// underscores, so a new field needs only its line in store.proto. Package remote
// has a test that fails without that line.
package wire

import (
	"reflect"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/streambed/streambed"
)

// A pair is a struct's field, by its index, and the message's field of that name.
type pair struct {
	index int
	field protoreflect.FieldDescriptor
}

// pairings holds the pairs of each struct type. None is sent as more than one message.
var pairings sync.Map

func pairsOf(t reflect.Type, message protoreflect.MessageDescriptor) []pair {
	if known, ok := pairings.Load(t); ok {
		return known.([]pair)
	}
	var pairs []pair
	for i := range t.NumField() {
		for j := range message.Fields().Len() {
			if field := message.Fields().Get(j); strings.EqualFold(field.JSONName(), t.Field(i).Name) {
				pairs = append(pairs, pair{i, field})
			}
		}
	}
	pairings.Store(t, pairs)
	return pairs
}

// Encode returns the message for a struct. It shares no memory that the caller could change.
func Encode[M proto.Message, T any](value T) M {
	var none M
	message := none.ProtoReflect().New()
	encodeStruct(reflect.ValueOf(&value).Elem(), message)
	return message.Interface().(M)
}

func encodeStruct(v reflect.Value, message protoreflect.Message) {
	for _, p := range pairsOf(v.Type(), message.Descriptor()) {
		switch v := v.Field(p.index); {
		case v.IsZero():
		case p.field.IsList():
			list := message.Mutable(p.field).List()
			for i := range v.Len() {
				list.Append(encodeValue(v.Index(i), list.NewElement))
			}
		default:
			message.Set(p.field, encodeValue(v, func() protoreflect.Value { return message.NewField(p.field) }))
		}
	}
}

// encodeValue calls blank if it needs an empty message to fill.
func encodeValue(v reflect.Value, blank func() protoreflect.Value) protoreflect.Value {
	switch v := v.Addr().Interface().(type) {
	case *streambed.StreamID:
		return protoreflect.ValueOfBytes(append([]byte(nil), v[:]...))
	case *[]byte:
		return protoreflect.ValueOfBytes(append([]byte(nil), *v...))
	case *error:
		return protoreflect.ValueOfString((*v).Error())
	case *time.Time:
		return protoreflect.ValueOfMessage(timestamppb.New(*v).ProtoReflect())
	case *[]streambed.Entry:
		return protoreflect.ValueOfMessage(packEntries(*v).ProtoReflect())
	case *[]streambed.Record:
		return protoreflect.ValueOfMessage(packRecords(*v).ProtoReflect())
	}
	switch v.Kind() {
	case reflect.Bool:
		return protoreflect.ValueOfBool(v.Bool())
	case reflect.String:
		return protoreflect.ValueOfString(v.String())
	case reflect.Int, reflect.Int64:
		return protoreflect.ValueOfInt64(v.Int())
	case reflect.Uint64:
		return protoreflect.ValueOfUint64(v.Uint())
	case reflect.Uint8:
		return protoreflect.ValueOfUint32(uint32(v.Uint()))
	case reflect.Pointer:
		return encodeValue(v.Elem(), blank)
	}
	message := blank()
	encodeStruct(v, message.Message())
	return message
}
