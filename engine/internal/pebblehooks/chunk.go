package pebblehooks

import (
	"encoding/binary"
	"hash/crc32"
)

// Pebble's log and manifest are blocks of chunks: checksum, length, type and, in
// the log, its number and a sync offset. The pinned format version fixes this.
const (
	logBlockBytes  = 32 << 10
	manifestHeader = 7
	// The log has the shorter header only until a new store is first flushed.
	oldLogHeader, logHeader = 11, 19
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A chunk is the rest of a block, from a header on.
type chunk []byte

func (c chunk) length() int { return int(binary.LittleEndian.Uint16(c[4:])) }

// Types come in fours, one for each header: whole record, first, middle and last part.
func (c chunk) beginsRecord() bool { return (c[6]-1)%4 < 2 }
func (c chunk) endsRecord() bool   { return (c[6]-1)%4%3 == 0 }

func (c chunk) header() int {
	return [...]int{manifestHeader, oldLogHeader, logHeader}[min((c[6]-1)/4, 2)]
}

func (c chunk) matches(crc uint32) bool {
	return (crc>>15|crc<<17)+0xa282ead8 == binary.LittleEndian.Uint32(c)
}

// belongsTo tells a chunk of the numbered log from one that an earlier use of the file left.
func (c chunk) belongsTo(number uint32) bool {
	return c[6] != 0 && (number == 0 || binary.LittleEndian.Uint32(c[7:]) == number)
}

func (c chunk) valid(number uint32) bool {
	end := c.header() + c.length()
	return c.belongsTo(number) && end <= len(c) && c.matches(crc32.Checksum(c[6:end], castagnoli))
}

// damagedSize returns where a valid chunk follows this bad one, or 0. It does not
// search for one, since a record's body could imitate it.
func (c chunk) damagedSize(number uint32) int {
	followed := func(size int) bool { return size+oldLogHeader <= len(c) && c[size:].valid(number) }
	for _, header := range [...]int{manifestHeader, oldLogHeader, logHeader} {
		if followed(header + c.length()) {
			return header + c.length()
		}
	}
	// The checksum does not cover the length, so it can stand in for a damaged one.
	for end, crc := 6, uint32(0); c.belongsTo(number) && end < len(c); end++ {
		if crc = crc32.Update(crc, castagnoli, c[end:end+1]); c.matches(crc) && followed(end+1) {
			return end + 1
		}
	}
	return 0
}
