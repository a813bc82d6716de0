// Package clone copies a value so that a change to either copy cannot show in the other.
//
// It refuses what it cannot copy safely: channels, functions and cycles. It also refuses what may be guarded by a
// lock or compared by identity: anything that an unexported field refers to, or that has its own methods for JSON.
package clone

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
)

// maxDepth ends the copy of a value that contains itself.
const maxDepth = 64

// For returns the function that copies a T, or reports that it cannot copy this one.
func For[T any]() func(T) (T, bool) {
	if isFlat(reflect.TypeFor[T]()) {
		return func(value T) (T, bool) { return value, true }
	}
	return Of[T]
}

// Of copies a value, or reports that it cannot.
func Of[T any](value T) (T, bool) {
	ok := detach(reflect.ValueOf(&value).Elem(), 0)
	return value, ok
}

var flatTypes sync.Map

// isFlat reports whether assignment copies all of a type that can change.
func isFlat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return false
	case reflect.Array:
		return isFlat(t.Elem())
	case reflect.Struct:
		flat, known := flatTypes.Load(t)
		if !known {
			flat = t == reflect.TypeFor[time.Time]() || hasFlatFields(t)
			flatTypes.Store(t, flat)
		}
		return flat.(bool)
	default:
		return true
	}
}

func hasFlatFields(t reflect.Type) bool {
	for field := range t.Fields() {
		if !isFlat(field.Type) {
			return false
		}
	}
	return true
}

var marshalers = []reflect.Type{
	reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler](),
	reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](),
}

var marshalingTypes sync.Map

// marshalsItself reports whether package json would run a type's own code, unless the type is known to be plain data.
func marshalsItself(t reflect.Type) bool {
	marshals, known := marshalingTypes.Load(t)
	if !known {
		marshals = !isPlainData(t) && (slices.ContainsFunc(marshalers, t.Implements) || slices.ContainsFunc(marshalers, reflect.PointerTo(t).Implements))
		marshalingTypes.Store(t, marshals)
	}
	return marshals.(bool)
}

// isPlainData reports whether a type that is not flat has no lock or identity, whatever its methods do.
func isPlainData(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Slice:
		return t.Elem().Kind() == reflect.Uint8
	case reflect.Pointer:
		return t.Elem().Kind() != reflect.Struct || t == reflect.TypeFor[*time.Time]() || isMessage(t)
	default:
		return false
	}
}

// isMessage is given a pointer. A struct that embeds a message has its methods, but is more than that message.
func isMessage(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[proto.Message]()) && !embeds(t.Elem())
}

// detach replaces all that v refers to with copies.
func detach(v reflect.Value, depth int) bool {
	switch {
	case isFlat(v.Type()):
		return true
	case depth == maxDepth:
		return false
	case v.Kind() == reflect.Struct:
		return !marshalsItself(v.Type()) && detachEach(v.NumField(), v.Field, depth)
	case v.Kind() == reflect.Array:
		return !marshalsItself(v.Type()) && detachEach(v.Len(), v.Index, depth)
	case v.IsNil():
		return true
	case !v.CanSet(), marshalsItself(v.Type()):
		return false
	}
	switch v.Kind() {
	case reflect.Pointer:
		return detachPointer(v, depth)
	case reflect.Interface:
		element, ok := copyOf(v.Elem(), depth)
		v.Set(element)
		return ok
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		return isFlat(v.Type().Elem()) || detachEach(v.Len(), v.Index, depth)
	case reflect.Map:
		return isFlat(v.Type().Key()) && detachMap(v, depth)
	default:
		return false
	}
}

func detachEach(count int, part func(int) reflect.Value, depth int) bool {
	for i := range count {
		if !detach(part(i), depth+1) {
			return false
		}
	}
	return true
}

func detachPointer(v reflect.Value, depth int) bool {
	if message, ok := reflect.TypeAssert[proto.Message](v); ok && isMessage(v.Type()) {
		v.Set(reflect.ValueOf(proto.Clone(message)))
		return true
	}
	element, ok := copyOf(v.Elem(), depth)
	v.Set(element.Addr())
	return ok
}

func detachMap(v reflect.Value, depth int) bool {
	copied := reflect.MakeMapWithSize(v.Type(), v.Len())
	for key, original := range v.Seq2() {
		element, ok := copyOf(original, depth)
		if !ok {
			return false
		}
		copied.SetMapIndex(key, element)
	}
	v.Set(copied)
	return true
}

func copyOf(v reflect.Value, depth int) (reflect.Value, bool) {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied, detach(copied, depth+1)
}

func embeds(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	return slices.ContainsFunc(slices.Collect(t.Fields()), func(field reflect.StructField) bool { return field.Anonymous })
}
