package recordjson

import (
	"bytes"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Compact returns a body as JSON with no white space, if it is JSON and UTF-8. The result is in scratch.
func Compact(scratch *bytes.Buffer, body []byte) (_ []byte, isJSON bool) {
	scratch.Reset()
	scratch.Write(body)
	value := jsontext.Value(scratch.Bytes())
	isJSON = utf8.Valid(body) && value.Compact() == nil
	return value, isJSON
}
