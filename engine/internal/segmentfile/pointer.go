package segmentfile

import (
	"encoding/binary"
	"fmt"
)

const (
	nameFormat = "%016x-%016x"
	// pointerTag is a first byte that no segment has.
	pointerTag   = 0x80
	pointerBytes = 1 + 8 + 8 + 4 + 4
	// maxSegmentBytes bounds what a damaged pointer can make a reader allocate.
	maxSegmentBytes = 16 << 20
)

// A Name tells one file of a stream from every other.
type Name struct {
	// FirstEnd is the end of its first segment.
	FirstEnd int64
	nonce    uint64
}

func (n Name) String() string { return fmt.Sprintf(nameFormat, n.FirstEnd, n.nonce) }

func parseName(text string) (n Name, ok bool) {
	_, err := fmt.Sscanf(text, nameFormat, &n.FirstEnd, &n.nonce)
	return n, err == nil && n.String() == text
}

// A Pointer is where a segment is. It is stored in the segment's place.
type Pointer struct {
	File     Name
	At, Size int64
}

// Encode returns the value that stands for the segment.
func (p Pointer) Encode() []byte {
	value := append(make([]byte, 0, pointerBytes), pointerTag)
	value = binary.BigEndian.AppendUint64(value, uint64(p.File.FirstEnd))
	value = binary.BigEndian.AppendUint64(value, p.File.nonce)
	value = binary.BigEndian.AppendUint32(value, uint32(p.At))
	return binary.BigEndian.AppendUint32(value, uint32(p.Size))
}

// ParsePointer reads the value of a segment's key, if that is a pointer.
func ParsePointer(value []byte) (Pointer, bool) {
	if len(value) != pointerBytes || value[0] != pointerTag {
		return Pointer{}, false
	}
	name := Name{int64(binary.BigEndian.Uint64(value[1:])), binary.BigEndian.Uint64(value[9:])}
	p := Pointer{name, int64(binary.BigEndian.Uint32(value[17:])), int64(binary.BigEndian.Uint32(value[21:]))}
	return p, p.Size <= maxSegmentBytes
}
