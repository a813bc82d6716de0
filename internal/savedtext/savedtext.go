// Package savedtext reads text as editors and shells save it.
package savedtext

import (
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNotUTF8 is returned by a reader once it has given all the text before the first bad byte.
var ErrNotUTF8 = encoding.ErrInvalidUTF8

// NewReader returns r as UTF-8. A byte order mark says how to read it, and is not part of it.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator))
}
