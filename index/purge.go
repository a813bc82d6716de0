package index

import (
	"bytes"

	"github.com/streambed/streambed"
)

// Remains returns a [*streambed.CorruptError] if a stream that [Load] did not find has any keys.
func Remains(view View, id streambed.StreamID) error {
	span := StreamSpan(id)
	return view.Scan(span.Lo, span.Hi, Ascending, func(_, _ []byte) (bool, error) {
		return false, &streambed.CorruptError{Stream: id, Cause: errNoHead}
	})
}

// Purge deletes a stream that is too damaged to load. With no head to say where
// the stream is listed, it searches every name and list.
func Purge(tx *Tx, id streambed.StreamID) error {
	for _, space := range [...]byte{spaceName, spacePending, spaceReview, spaceCompaction} {
		err := tx.View.Scan([]byte{space}, []byte{space + 1}, Ascending, func(key, value []byte) (bool, error) {
			if bytes.Equal(value, id[:]) || (space != spaceName && bytes.HasSuffix(key, id[:])) {
				tx.delete(bytes.Clone(key))
			}
			return true, nil
		})
		if err != nil {
			return err
		}
	}
	span := StreamSpan(id)
	tx.deleteRange(span.Lo, span.Hi)
	return nil
}

// NameOf searches every name for a stream's. It returns the zero Name if there is none.
func NameOf(view View, id streambed.StreamID) (name streambed.Name, err error) {
	err = view.Scan([]byte{spaceName}, []byte{spaceName + 1}, Ascending, func(key, value []byte) (_ bool, err error) {
		if !bytes.Equal(value, id[:]) {
			return true, nil
		}
		name, err = parseNameKey(key)
		return false, err
	})
	return name, err
}
