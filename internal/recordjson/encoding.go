package recordjson

import (
	"maps"
	"strings"

	"github.com/streambed/streambed"
)

// These are what Temporal's default converter puts on a JSON value, and on bytes.
var (
	JSONMetadata  = metadataOf("json/plain")
	BytesMetadata = metadataOf(bytesEncoding)
)

const encodingKey, bytesEncoding = "encoding", "binary/plain"

func metadataOf(encoding string) streambed.Metadata {
	return streambed.NewMetadata(map[string][]byte{encodingKey: []byte(encoding)})
}

// An Encoding is what a record's metadata says of its body.
type Encoding struct {
	// Name is the payload's encoding. A record that no converter wrote has none.
	Name string
	// Null says that the value is nil. JSON and Text say that the body may be that.
	Null, JSON, Text bool
}

func encodingOf(metadata streambed.Metadata) Encoding {
	name := maps.Collect(metadata.All())[encodingKey]
	e := Encoding{Name: name, Null: name == "binary/null", JSON: name == "" || strings.HasPrefix(name, "json/")}
	e.Text = e.JSON || name == bytesEncoding
	return e
}
