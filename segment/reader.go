package segment

import (
	"encoding/binary"
	"slices"
)

// A reader takes fields from untrusted bytes. Once one is malformed it sets
// failed and returns zeros, so that callers check once and not after every field.
type reader struct {
	data   []byte
	failed bool
}

// number reads an unsigned varint that is at most limit.
func (r *reader) number(limit int64) int64 {
	v, n := binary.Uvarint(r.data)
	if n <= 0 || limit < 0 || v > uint64(limit) {
		*r = reader{failed: true}
		return 0
	}
	r.data = r.data[n:]
	return int64(v)
}

func (r *reader) signed() int64 {
	v, n := binary.Varint(r.data)
	if n <= 0 {
		*r = reader{failed: true}
		return 0
	}
	r.data = r.data[n:]
	return v
}

func (r *reader) bytes(n int64) (b []byte) {
	if n > int64(len(r.data)) {
		*r = reader{failed: true}
		return nil
	}
	b, r.data = r.data[:n], r.data[n:]
	return b
}

func (r *reader) field() []byte { return r.bytes(r.number(maxPayloadBytes)) }

// table reads a table into old's place. A string that is the same as the one there is not made again.
func (r *reader) table(old []string) []string {
	count := int(r.number(MaxRecords))
	strings := slices.Grow(old[:0], count)[:count]
	for i := range strings {
		if field := r.field(); strings[i] != string(field) {
			strings[i] = string(field)
		}
	}
	return strings
}
