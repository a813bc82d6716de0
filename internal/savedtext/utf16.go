package savedtext

import (
	"encoding/binary"
	"errors"
	"unicode"
	"unicode/utf16"

	"golang.org/x/text/transform"
)

// ErrNotUTF16 is like [ErrNotUTF8], for text whose byte order mark says UTF-16.
var ErrNotUTF16 = errors.New("invalid UTF-16")

// utf16Validator passes text on unchanged. It stops at half a character of UTF-16, which the decoder would replace in silence.
type utf16Validator struct {
	begun bool
	// order is nil for text that is not UTF-16.
	order binary.ByteOrder
}

func (v *utf16Validator) Reset() { *v = utf16Validator{} }

func (v *utf16Validator) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	if !v.begun && len(src) > 0 {
		if len(src) == 1 && src[0] >= 0xfe && !atEOF {
			return 0, 0, transform.ErrShortSrc
		}
		v.begun = true
		v.order = map[string]binary.ByteOrder{"\xff\xfe": binary.LittleEndian, "\xfe\xff": binary.BigEndian}[string(src[:min(2, len(src))])]
	}
	if v.order == nil {
		return transform.Nop.Transform(dst, src, atEOF)
	}
	for n := 0; n < len(src); {
		size := 2
		if n+size <= len(src) && utf16.IsSurrogate(v.unit(src[n:])) {
			size = 4
		}
		switch {
		case n+size > len(src) && !atEOF:
			return n, n, transform.ErrShortSrc
		case n+size > len(src), size == 4 && utf16.DecodeRune(v.unit(src[n:]), v.unit(src[n+2:])) == unicode.ReplacementChar:
			return n, n, ErrNotUTF16
		case n+size > len(dst):
			return n, n, transform.ErrShortDst
		}
		n += copy(dst[n:], src[n:n+size])
	}
	return len(src), len(src), nil
}

func (v *utf16Validator) unit(text []byte) rune { return rune(v.order.Uint16(text)) }
