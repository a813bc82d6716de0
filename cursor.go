package streambed

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"
)

const (
	cursorSumBytes = 4
	maxCursorText  = 80
)

// The first byte of a cursor's text. A cursor of the first epoch leaves that out, as format 1 did.
const (
	cursorOfFirstEpoch = 1
	cursorWithEpoch    = 2
)

// A Cursor is a position in one stream; a reader resumes strictly after it.
// Keep it as it is, or as its URL-safe text. The zero Cursor, whose text is
// empty, stands before the oldest retained record of any stream.
type Cursor struct {
	Stream StreamID
	// Offset is that of the next record.
	Offset int64
	// Notices is how many of the notices at Offset are behind the cursor.
	Notices int64
	// Epoch is that of the record or notice just before the cursor.
	Epoch Epoch
}

// IsZero reports whether c is the zero Cursor.
func (c Cursor) IsZero() bool { return c == Cursor{} }

// IsStart reports whether nothing is before c: no record and no notice.
func (c Cursor) IsStart() bool { return c.Offset == 0 && c.Notices == 0 }

// Compare orders two cursors of one stream, like [cmp.Compare]. Their epochs do not count.
func (c Cursor) Compare(other Cursor) int {
	return cmp.Or(cmp.Compare(c.Offset, other.Offset), cmp.Compare(c.Notices, other.Notices))
}

// String returns the text that [ParseCursor] reads.
func (c Cursor) String() string {
	if c.IsZero() {
		return ""
	}
	raw := append([]byte{cursorOfFirstEpoch}, c.Stream[:]...)
	raw = binary.AppendUvarint(raw, uint64(c.Offset))
	raw = binary.AppendUvarint(raw, uint64(c.Notices))
	if c.Epoch != FirstEpoch {
		raw[0] = cursorWithEpoch
		raw = binary.LittleEndian.AppendUint64(raw, uint64(c.Epoch))
	}
	return text.EncodeToString(binary.LittleEndian.AppendUint32(raw, uint32(xxhash.Sum64(raw))))
}

// ParseCursor reads a cursor's text. Damaged text gives an error matching [ErrInvalid].
func ParseCursor(s string) (Cursor, error) {
	c := decodeCursor(s)
	// Encoding again checks the version, the checksum and the length at once.
	if c.String() != s || c.Offset < 0 || c.Notices < 0 {
		return Cursor{}, fmt.Errorf("%w: %.64q is not a cursor; pass its text unchanged", ErrInvalid, s)
	}
	return c, nil
}

func decodeCursor(s string) (c Cursor) {
	raw, err := text.DecodeString(s[:min(len(s), maxCursorText)])
	if err != nil || len(raw) < 1+len(c.Stream)+cursorSumBytes {
		return Cursor{}
	}
	version := raw[0]
	raw = raw[1+copy(c.Stream[:], raw[1:]):]
	offset, n := binary.Uvarint(raw)
	raw = raw[max(n, 0):]
	notices, n := binary.Uvarint(raw)
	raw = raw[max(n, 0):]
	c.Offset, c.Notices, c.Epoch = int64(offset), int64(notices), FirstEpoch
	if version == cursorWithEpoch && len(raw) >= 8 {
		c.Epoch = Epoch(binary.LittleEndian.Uint64(raw))
	}
	return c
}

// MarshalText implements [encoding.TextMarshaler].
func (c Cursor) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (c *Cursor) UnmarshalText(s []byte) (err error) {
	*c, err = ParseCursor(string(s))
	return err
}
