package provider

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
)

// Package json puts U+FFFD in place of bytes that are not UTF-8, and reports nothing.
// This file joins the characters that were split between strings, and refuses the rest.

var (
	errNotUTF8        = errors.New("text that is not UTF-8")
	errUnfinishedText = errors.New("an unfinished character")

	jsonMetadata = streambed.NewMetadata(map[string][]byte{converter.MetadataEncoding: []byte(converter.MetadataEncodingJSON)})
)

// encodeAfter encodes a value that follows the held bytes, and returns those to hold for the next.
// Each value makes one entry, even if all of it is held, so that sequences count values.
func (c *codec) encodeAfter(topic, held string, value any) (_ streambed.Entry, rest string, _ error) {
	v := reflect.ValueOf(value)
	if held == "" {
		entry, err := c.encodeWhole(topic, value)
		if err == nil || v.Kind() != reflect.String || !errors.Is(err, errNotUTF8) {
			return entry, "", err
		}
	} else if v.Kind() != reflect.String {
		return streambed.Entry{}, "", unfinishedText(topic, held)
	}
	text := held + v.String()
	if first, size := utf8.DecodeRuneInString(text); held != "" && first == utf8.RuneError && size == 1 && utf8.FullRuneInString(text) {
		return streambed.Entry{}, "", unfinishedText(topic, held)
	}
	text, rest = cutUnfinished(text)
	entry, err := c.encodeWhole(topic, reflect.ValueOf(text).Convert(v.Type()).Interface())
	return entry, rest, err
}

// cutUnfinished cuts off the end of text if that is the start of a character.
func cutUnfinished(text string) (whole, rest string) {
	for i := max(0, len(text)-utf8.UTFMax+1); i < len(text); i++ {
		if !utf8.FullRuneInString(text[i:]) {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// unfinishedText reports held bytes, if there are any, that nothing will complete.
func unfinishedText(topic, held string) error {
	if held == "" {
		return nil
	}
	return badValue{fmt.Errorf("%w: an earlier value of topic %q ended with %w of UTF-8, which nothing completed; its %d bytes were not written",
		streambed.ErrInvalid, topic, errUnfinishedText, len(held))}
}

// checkText refuses an entry that has lost some of its value's text. It decodes the entry to
// find out, since a converter or a type's own MarshalJSON may keep any bytes.
func (c *codec) checkText(entry *streambed.Entry, value any) error {
	if !c.mayBeGarbled(entry, value) {
		return nil
	}
	sent := findInvalidText(reflect.ValueOf(value))
	if len(sent) == 0 {
		return nil
	}
	back := reflect.New(reflect.TypeOf(value))
	if err := c.decode(entry, back.Interface()); err != nil && !errors.Is(err, converter.ErrUnableToDecode) {
		return fmt.Errorf("streambed: checking the text of a %T for topic %q: %w", value, entry.Topic, err)
	}
	if len(findInvalidText(back.Elem())) >= len(sent) {
		return nil
	}
	return badValue{fmt.Errorf("%w: a %T for topic %q has %w in %s, which the converter would garble; use []byte, or a Topic[string], which joins split characters",
		streambed.ErrInvalid, value, entry.Topic, errNotUTF8, slices.Min(sent))}
}

// mayBeGarbled clears nearly every value at little cost, by looking for U+FFFD in its JSON.
func (c *codec) mayBeGarbled(entry *streambed.Entry, value any) bool {
	switch value := value.(type) {
	case string:
		return !utf8.ValidString(value)
	case []byte, converter.RawValue, proto.Message:
		// These are kept byte for byte, or refused by their converter.
		return false
	}
	text := entry.Body
	if entry.Metadata != jsonMetadata || c.opaque {
		// A codec may hide the JSON, and making it again costs less than asking the codec. What has none is not JSON's to garble.
		text, _ = json.Marshal(value)
	}
	return hasReplacement(text)
}

// hasReplacement reports whether JSON holds U+FFFD.
func hasReplacement(text []byte) bool {
	return bytes.Contains(text, []byte(`\ufffd`)) || bytes.Contains(text, []byte("\uFFFD"))
}

// findInvalidText returns the path of each string in a value that is not UTF-8.
func findInvalidText(v reflect.Value) []string {
	s := textSearch{path: []string{"value"}, open: map[reference]bool{}}
	s.visit(v)
	return s.found
}

type textSearch struct {
	path, found []string
	// open has the references that lead to the value being visited, so that a cycle ends.
	open map[reference]bool
}

type reference struct {
	of      reflect.Type
	address uintptr
}

func (s *textSearch) visit(v reflect.Value) {
	if kind := v.Kind(); kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice {
		ref := reference{v.Type(), v.Pointer()}
		// What an unexported pointer or map leads to may be guarded by a lock.
		if v.IsNil() || s.open[ref] || (kind != reflect.Slice && !v.CanInterface()) {
			return
		}
		s.open[ref] = true
		defer delete(s.open, ref)
	}
	switch v.Kind() {
	case reflect.String:
		s.check(utf8.ValidString(v.String()))
	case reflect.Pointer, reflect.Interface:
		s.visit(v.Elem())
	case reflect.Slice, reflect.Array:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			s.visitBytes(v)
			return
		}
		for i := range v.Len() {
			s.visitPart(fmt.Sprint("[", i, "]"), v.Index(i))
		}
	case reflect.Map:
		for key, element := range v.Seq2() {
			s.visitPart("[a key]", key)
			s.visitPart("[an element]", element)
		}
	case reflect.Struct:
		s.visitFields(v)
	default:
	}
}

func (s *textSearch) visitFields(v reflect.Value) {
	// A type's own marshaler may write any of its fields.
	pointer := reflect.PointerTo(v.Type())
	marshals := pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]())
	for field, part := range v.Fields() {
		if field.Anonymous && part.Kind() == reflect.Pointer {
			part = part.Elem()
		}
		if marshals || ((field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-") {
			s.visitPart("."+field.Name, part)
		}
	}
}

// visitBytes looks at bytes that their type writes as text. Others are written in base64.
func (s *textSearch) visitBytes(v reflect.Value) {
	if !v.CanInterface() {
		return
	}
	if marshaler, ok := reflect.TypeAssert[encoding.TextMarshaler](v); ok {
		text, _ := marshaler.MarshalText() // The converter has reported any error.
		s.check(utf8.Valid(text))
	}
}

func (s *textSearch) visitPart(step string, v reflect.Value) {
	s.path = append(s.path, step)
	s.visit(v)
	s.path = s.path[:len(s.path)-1]
}

func (s *textSearch) check(valid bool) {
	if !valid {
		s.found = append(s.found, strings.Join(s.path, ""))
	}
}
