package wire

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/streambed/streambed"
)

// DecodeAnswer returns the struct for a message from a server, which may be of a newer release.
func DecodeAnswer[T any](message proto.Message) (value T, err error) {
	err = decoder{}.decodeStruct(message.ProtoReflect(), reflect.ValueOf(&value).Elem())
	return value, err
}

// DecodeRequest returns the struct for a message from a client. It refuses a field
// that this release does not know, since to ignore it would be to do part of what was asked.
func DecodeRequest[T any](message proto.Message) (value T, err error) {
	err = decoder{strict: true}.decodeStruct(message.ProtoReflect(), reflect.ValueOf(&value).Elem())
	return value, err
}

type decoder struct{ strict bool }

func malformed(what string) error {
	return fmt.Errorf("%w: a message has %s", streambed.ErrInvalid, what)
}

var errUnknownField = malformed("a field that this server does not know; upgrade the server before its clients")

func (d decoder) decodeStruct(message protoreflect.Message, v reflect.Value) error {
	if d.strict && len(message.GetUnknown()) > 0 {
		return errUnknownField
	}
	for _, p := range pairsOf(v.Type(), message.Descriptor()) {
		var err error
		switch v := v.Field(p.index); {
		case !message.Has(p.field):
		case p.field.IsList():
			list := message.Get(p.field).List()
			v.Set(reflect.MakeSlice(v.Type(), list.Len(), list.Len()))
			for i := 0; i < list.Len() && err == nil; i++ {
				err = d.decodeValue(list.Get(i), v.Index(i))
			}
		default:
			err = d.decodeValue(message.Get(p.field), v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) decodeValue(from protoreflect.Value, v reflect.Value) (err error) {
	switch to := v.Addr().Interface().(type) {
	case *streambed.StreamID:
		*to, err = streamID(from.Bytes())
	case *[]byte:
		*to = from.Bytes()
	case *error:
		*to = errors.New(from.String())
	case *time.Time:
		*to = from.Message().Interface().(*timestamppb.Timestamp).AsTime()
	case *[]streambed.Entry:
		*to, err = from.Message().Interface().(*Records).entries(streambed.MaxBatchRecords)
	case *[]streambed.Record:
		*to, err = from.Message().Interface().(*Records).records()
	default:
		return d.decodeByKind(from, v)
	}
	return err
}

func (d decoder) decodeByKind(from protoreflect.Value, v reflect.Value) error {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(from.Bool())
	case reflect.String:
		v.SetString(from.String())
	case reflect.Int, reflect.Int64:
		v.SetInt(from.Int())
	case reflect.Uint8, reflect.Uint64:
		if v.OverflowUint(from.Uint()) {
			return malformed("an unknown " + v.Type().Name())
		}
		v.SetUint(from.Uint())
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return d.decodeValue(from, v.Elem())
	default:
		return d.decodeStruct(from.Message(), v)
	}
	return nil
}

func streamID(raw []byte) (id streambed.StreamID, err error) {
	if len(raw) != len(id) {
		return id, malformed("a stream id that is not 16 bytes")
	}
	return streambed.StreamID(raw), nil
}
