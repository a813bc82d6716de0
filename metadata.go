package streambed

import (
	"encoding/binary"
	"iter"
	"maps"
	"slices"
)

// Metadata describes a record's body, such as its encoding. It is a set of keys
// and values packed into a string, so that it compares with == and is stored
// once for all the records in a segment that share it. Make one with [NewMetadata].
type Metadata string

// NewMetadata packs pairs. Equal maps give equal Metadata.
func NewMetadata(pairs map[string][]byte) Metadata {
	var packed []byte
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		packed = append(binary.AppendUvarint(packed, uint64(len(key))), key...)
		packed = append(binary.AppendUvarint(packed, uint64(len(pairs[key]))), pairs[key]...)
	}
	return Metadata(packed)
}

// All yields the keys in order, with their values.
func (m Metadata) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for rest := string(m); rest != ""; {
			var key, value string
			key, rest = cutField(rest)
			value, rest = cutField(rest)
			if !yield(key, value) {
				return
			}
		}
	}
}

// cutField takes one length-prefixed field. Text that NewMetadata did not make is one field.
func cutField(s string) (field, rest string) {
	size, n := binary.Uvarint([]byte(s[:min(len(s), binary.MaxVarintLen64)]))
	if n <= 0 || size > uint64(len(s)-n) {
		return s, ""
	}
	return s[n : n+int(size)], s[n+int(size):]
}
