// Package flatjson reads back what package json wrote for the simplest types, several times faster than json.Unmarshal.
//
// It is not a JSON parser. It takes a string, an integer, a boolean or a struct of those, only in the
// exact form that json.Marshal gives it. Any other type or text goes to json.Unmarshal, so the result is always that function's.
package flatjson

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
	"sync"
	"unicode/utf8"
)

// Unmarshal is json.Unmarshal, except that it never lets a type's own UnmarshalJSON keep or change data.
func Unmarshal(data []byte, into any) error {
	if v := reflect.ValueOf(into); v.Kind() == reflect.Pointer && !v.IsNil() && unmarshalFlat(data, v.Elem()) {
		return nil
	}
	return json.Unmarshal(bytes.Clone(data), into)
}

// unmarshalFlat leaves v as it was if it reports false.
func unmarshalFlat(data []byte, v reflect.Value) bool {
	l := layoutOf(v.Type())
	if l == nil || !v.IsZero() {
		return false
	}
	rest, ok := l.read(data, v)
	if !ok || len(rest) > 0 {
		v.SetZero()
		return false
	}
	return true
}

// A layout says how a flat type is written. Only a struct has fields.
type layout struct{ fields []field }

type field struct {
	// key has its quotes and colon.
	key   []byte
	index int
}

var layouts sync.Map

// layoutOf returns nil for a type that is not flat.
func layoutOf(t reflect.Type) *layout {
	known, ok := layouts.Load(t)
	if !ok {
		known, _ = layouts.LoadOrStore(t, newLayout(t))
	}
	return known.(*layout)
}

func newLayout(t reflect.Type) *layout {
	if isScalar(t) {
		return new(layout)
	}
	if t.Kind() != reflect.Struct || unmarshalsItself(t) {
		return nil
	}
	l, names := new(layout), map[string]bool{}
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		if !f.Anonymous && (!f.IsExported() || tag == "-") {
			continue
		}
		name, options, _ := strings.Cut(tag, ",")
		if name == "" {
			name = f.Name
		}
		if f.Anonymous || !isScalar(f.Type) || !isPlainName(name) || names[name] || (options != "" && options != "omitempty" && options != "omitzero") {
			return nil
		}
		names[name] = true
		l.fields = append(l.fields, field{[]byte(`"` + name + `":`), f.Index[0]})
	}
	return l
}

func isPlainName(name string) bool {
	return strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") == ""
}

func isScalar(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.String, reflect.Bool, reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return t != reflect.TypeFor[json.Number]() && !unmarshalsItself(t)
	default:
		return false
	}
}

func unmarshalsItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// read takes fields in their order. Any may be missing.
func (l *layout) read(data []byte, v reflect.Value) (rest []byte, ok bool) {
	if v.Kind() != reflect.Struct {
		return readScalar(data, v)
	}
	separator := byte('{')
	for _, f := range l.fields {
		if len(data) == 0 || data[0] != separator {
			break
		}
		value, found := bytes.CutPrefix(data[1:], f.key)
		if !found {
			continue
		}
		if data, ok = readScalar(value, v.Field(f.index)); !ok {
			return nil, false
		}
		separator = ','
	}
	rest, closed := bytes.CutPrefix(data, []byte("}"))
	return rest, ok && closed
}

func readScalar(data []byte, v reflect.Value) (rest []byte, ok bool) {
	switch v.Kind() {
	case reflect.String:
		return readString(data, v)
	case reflect.Bool:
		if rest, ok = bytes.CutPrefix(data, []byte("true")); ok {
			v.SetBool(true)
			return rest, true
		}
		return bytes.CutPrefix(data, []byte("false"))
	default:
		return readInt(data, v)
	}
}

// readString takes one with no escapes.
func readString(data []byte, v reflect.Value) (rest []byte, ok bool) {
	if len(data) == 0 || data[0] != '"' {
		return nil, false
	}
	for end := 1; end < len(data) && data[end] >= ' ' && data[end] != '\\'; end++ {
		if data[end] == '"' {
			v.SetString(string(data[1:end]))
			return data[end+1:], utf8.Valid(data[1:end])
		}
	}
	return nil, false
}

// readInt takes a number that is not negative.
func readInt(data []byte, v reflect.Value) (rest []byte, ok bool) {
	// No more digits than these can overflow a uint64.
	const mostDigits = 19
	var n uint64
	digits := 0
	for ; digits < len(data) && '0' <= data[digits] && data[digits] <= '9'; digits++ {
		n = 10*n + uint64(data[digits]-'0')
	}
	if digits == 0 || digits > mostDigits || (digits > 1 && data[0] == '0') || int64(n) < 0 || v.OverflowInt(int64(n)) {
		return nil, false
	}
	v.SetInt(int64(n))
	return data[digits:], true
}
