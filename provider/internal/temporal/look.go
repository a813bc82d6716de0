package temporal

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A Look is one move of a run's position, as its task's stamp records it.
type Look struct {
	// Opened is how many readers the run had opened by then. A task looks once, and again
	// only after it has opened a reader, so this says where in the task a replay must move.
	Opened int
	// Other is 0 for the run's own stream. The run numbers its positions in other streams from 1, and counts Opened for each.
	Other int
	// Refusal, if set, is why there is no view of that other stream.
	Refusal Refusal
	protocol.View
}

// The flags of a place.
const (
	// placeInOtherStream is followed by that stream's id. A reader can be given its cursor, and the error names it.
	placeInOtherStream = 1 << iota
	// placeInOtherEpoch is followed by that epoch.
	placeInOtherEpoch
	placeInFirstEpoch
	placeRolledBack
)

// otherStates are what a look can find of another stream, in the order of their numbers in History.
var otherStates = []Refusal{"", Closed, Missing, Forbidden}

// field returns the look as a stamp has it.
func (l *Look) field() string {
	if l.Other == 0 {
		return lookField + base64.RawURLEncoding.EncodeToString(l.appendView(nil))
	}
	state := l.Refusal
	if l.Closed {
		state = Closed
	}
	raw := appendNumbers(nil, int64(l.Other), int64(slices.Index(otherStates, state)))
	if l.Refusal == "" {
		raw = l.appendView(raw)
	} else {
		raw = appendNumbers(raw, int64(l.Opened))
	}
	return otherLookField + base64.RawURLEncoding.EncodeToString(raw)
}

func (l *Look) appendView(raw []byte) []byte {
	raw = append(raw, l.At.Stream[:]...)
	raw = binary.LittleEndian.AppendUint64(raw, l.Digest)
	raw = binary.LittleEndian.AppendUint64(raw, uint64(l.At.Epoch))
	raw = appendNumbers(raw, int64(l.Opened), l.At.Offset, l.At.Notices, l.Base, l.Lost.From, l.Lost.To)
	for _, place := range l.Places {
		raw = l.appendPlace(raw, &place)
	}
	return raw
}

func (l *Look) appendPlace(raw []byte, place *protocol.Place) []byte {
	raw = appendNumbers(raw, int64(place.Reader), place.From.Offset, place.From.Notices, place.Base, place.End)
	flags := len(raw)
	raw = append(raw, 0)
	if place.RolledBack {
		raw[flags] |= placeRolledBack
	}
	if place.From.Stream != l.At.Stream {
		raw[flags] |= placeInOtherStream
		raw = append(raw, place.From.Stream[:]...)
	}
	switch place.From.Epoch {
	case l.At.Epoch:
	case streambed.FirstEpoch:
		raw[flags] |= placeInFirstEpoch
	default:
		raw[flags] |= placeInOtherEpoch
		raw = binary.LittleEndian.AppendUint64(raw, uint64(place.From.Epoch))
	}
	return raw
}

func appendNumbers(raw []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		raw = binary.AppendUvarint(raw, uint64(n))
	}
	return raw
}

func decodeLook(text string, ofOther bool) (l Look, _ error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	d := decoder{Reader: bytes.NewReader(raw), err: err}
	if ofOther {
		d.other(&l)
	}
	if l.Refusal != "" {
		l.Opened = int(d.number())
		return l, d.err
	}
	d.fill(l.At.Stream[:])
	l.Digest, l.At.Epoch, l.Opened = d.fixed(), streambed.Epoch(d.fixed()), int(d.number())
	l.At.Offset, l.At.Notices, l.Base = d.number(), d.number(), d.number()
	l.Lost.From, l.Lost.To = d.number(), d.number()
	for d.err == nil && d.Len() > 0 {
		l.Places = append(l.Places, d.place(l.At))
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

// other reads what comes first in a look at another stream.
func (d *decoder) other(l *Look) {
	l.Other = int(d.number())
	switch state := d.number(); {
	case l.Other <= 0 || state < 0 || state >= int64(len(otherStates)):
		d.err = cmp.Or(d.err, errImpossible)
	case otherStates[state] == Closed:
		l.Closed = true
	default:
		l.Refusal = otherStates[state]
	}
}

func (d *decoder) place(at streambed.Cursor) protocol.Place {
	place := protocol.Place{Reader: int(d.number()), From: at}
	place.From.Offset, place.From.Notices = d.number(), d.number()
	place.Base, place.End = d.number(), d.number()
	flags := d.number()
	place.RolledBack = flags&placeRolledBack != 0
	if flags&placeInOtherStream != 0 {
		d.fill(place.From.Stream[:])
	}
	if flags&placeInOtherEpoch != 0 {
		place.From.Epoch = streambed.Epoch(d.fixed())
	} else if flags&placeInFirstEpoch != 0 {
		place.From.Epoch = streambed.FirstEpoch
	}
	return place
}

func (d *decoder) fixed() uint64 {
	var raw [8]byte
	d.fill(raw[:])
	return binary.LittleEndian.Uint64(raw[:])
}

func (d *decoder) number() int64 {
	n, err := binary.ReadUvarint(d)
	if n > math.MaxInt64 {
		err = errImpossible
	}
	d.err = cmp.Or(d.err, err)
	return int64(n)
}
