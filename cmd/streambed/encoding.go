package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"strings"
	"unicode/utf8"

	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
)

// These are what Temporal's default converter puts on a JSON value, and on bytes.
var jsonMetadata, bytesMetadata = metadataOf(converter.MetadataEncodingJSON), metadataOf(converter.MetadataEncodingBinary)

func metadataOf(encoding string) streambed.Metadata {
	return streambed.NewMetadata(map[string][]byte{converter.MetadataEncoding: []byte(encoding)})
}

// An encoding is what a record's metadata says of its body.
type encoding struct {
	// name is the payload's encoding. A record that no converter wrote has none.
	name string
	// null says that the value is nil. json and text say that the body may be that.
	null, json, text bool
}

func encodingOf(metadata streambed.Metadata) encoding {
	name := maps.Collect(metadata.All())[converter.MetadataEncoding]
	e := encoding{name: name, null: name == converter.MetadataEncodingNil, json: name == "" || strings.HasPrefix(name, "json/")}
	e.text = e.json || name == converter.MetadataEncodingBinary
	return e
}

// shows reports whether body can be shown as text.
func (e encoding) shows(body []byte) bool { return e.text && utf8.Valid(body) }

func (e encoding) describe(body []byte) string {
	return count(int64(len(body)), "byte") + " of " + cmp.Or(e.name, "binary data")
}

// value returns body as JSON on one line, if it is JSON. It may be in scratch.
func (e encoding) value(body []byte, scratch *bytes.Buffer) ([]byte, bool) {
	if e.null {
		return []byte("null"), true
	}
	scratch.Reset()
	isJSON := e.json && utf8.Valid(body) && json.Compact(scratch, body) == nil
	return scratch.Bytes(), isJSON
}
