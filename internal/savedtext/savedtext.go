// Package savedtext reads text as editors and shells save it.
package savedtext

import (
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNotUTF8 is returned by a reader once it has given all the text before the first bad byte.
var ErrNotUTF8 = encoding.ErrInvalidUTF8

// NewReader returns r as UTF-8. A byte order mark says how to read it, and is not part of it.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, transform.Chain(new(utf16Validator), &prompt{Transformer: unicode.BOMOverride(transform.Nop)}, encoding.UTF8Validator))
}

// prompt keeps a pipe's first line, if it is shorter than a mark, from waiting for the second.
type prompt struct {
	transform.Transformer
	begun bool
}

func (p *prompt) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	if !p.begun && len(src) > 0 {
		// No mark starts with ASCII.
		p.begun, atEOF = true, atEOF || src[0] < utf8.RuneSelf
	}
	return p.Transformer.Transform(dst, src, atEOF)
}
