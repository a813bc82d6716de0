package temporal

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A Look is one move of a run's position, as its task's stamp records it.
type Look struct {
	// Opened is how many readers the run had opened by then. A task looks once, and again
	// only after it has opened a reader, so this says where in the task a replay must move.
	Opened int
	protocol.View
}

func (l *Look) encode() string {
	raw := append([]byte(nil), l.At.Stream[:]...)
	raw = binary.LittleEndian.AppendUint64(raw, l.Digest)
	raw = appendNumbers(raw, int64(l.Opened), l.At.Offset, l.At.Notices, l.Base, l.Lost.From, l.Lost.To)
	for _, place := range l.Places {
		raw = appendNumbers(raw, int64(place.Reader), place.From.Offset, place.From.Notices, place.Base, place.End)
		// A reader can be given the cursor of another stream, and its error names that.
		if place.From.Stream == l.At.Stream {
			raw = append(raw, 0)
		} else {
			raw = append(append(raw, 1), place.From.Stream[:]...)
		}
	}
	return base64.RawURLEncoding.EncodeToString(raw)
}

func appendNumbers(raw []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		raw = binary.AppendUvarint(raw, uint64(n))
	}
	return raw
}

func decodeLook(text string) (l Look, _ error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	d := decoder{Reader: bytes.NewReader(raw), err: err}
	var digest [8]byte
	d.fill(l.At.Stream[:])
	d.fill(digest[:])
	l.Digest, l.Opened = binary.LittleEndian.Uint64(digest[:]), int(d.number())
	l.At.Offset, l.At.Notices, l.Base = d.number(), d.number(), d.number()
	l.Lost.From, l.Lost.To = d.number(), d.number()
	for d.err == nil && d.Len() > 0 {
		place := protocol.Place{Reader: int(d.number()), From: streambed.Cursor{Stream: l.At.Stream}}
		place.From.Offset, place.From.Notices = d.number(), d.number()
		place.Base, place.End = d.number(), d.number()
		if d.number() != 0 {
			d.fill(place.From.Stream[:])
		}
		l.Places = append(l.Places, place)
	}
	if d.err == nil && !isPossible(&l.View) {
		return l, errImpossible
	}
	return l, d.err
}

var errImpossible = errors.New("no stream can stand there")

func isPossible(v *protocol.View) bool {
	return !v.At.IsZero() && 0 <= v.Base && v.Base <= v.At.Offset && v.Lost.To <= v.Base
}

// A decoder keeps its first error.
type decoder struct {
	*bytes.Reader
	err error
}

func (d *decoder) fill(into []byte) {
	_, err := io.ReadFull(d, into)
	d.err = cmp.Or(d.err, err)
}

func (d *decoder) number() int64 {
	n, err := binary.ReadUvarint(d)
	if n > math.MaxInt64 {
		err = errImpossible
	}
	d.err = cmp.Or(d.err, err)
	return int64(n)
}
