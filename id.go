package streambed

import (
	"encoding/base64"
	"fmt"
)

// text is the URL-safe form of ids and cursors. Strict gives each value one spelling.
var text = base64.RawURLEncoding.Strict()

// A StoreID identifies a store for its whole life, through restarts and restores.
type StoreID string

// A StreamID identifies one stream among all stores. A stream that is deleted
// and created again under the same [Name] gets another.
type StreamID [16]byte

// String returns the id as URL-safe text.
func (id StreamID) String() string { return text.EncodeToString(id[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (id StreamID) MarshalText() ([]byte, error) { return text.AppendEncode(nil, id[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (id *StreamID) UnmarshalText(s []byte) error {
	if len(s) == text.EncodedLen(len(id)) {
		if raw, err := text.AppendDecode(nil, s); err == nil && len(raw) == len(id) {
			*id = StreamID(raw)
			return nil
		}
	}
	return fmt.Errorf("%w: %.40q is not a stream id", ErrInvalid, s)
}
