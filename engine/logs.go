package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble's log and manifest are blocks of chunks: checksum, length, type and, in
// the log, its number and a sync offset. The pinned format version fixes this.
const (
	logBlockBytes  = 32 << 10
	manifestHeader = 7
	// The log has the shorter header only until a new store is first flushed.
	oldLogHeader, logHeader = 11, 19
)

// manifestMarker starts the name of the file that says which manifest is current.
const manifestMarker = "marker.manifest."

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checkLogs looks for damage in the manifest and, with wal, in the newest log.
//
// Pebble takes a bad chunk anywhere in the manifest, or in the last block of the
// log, for a write torn by a power cut, and silently drops it with all that follows.
// Here each record is synced before the next is written, so a later one proves damage.
func checkLogs(disk vfs.FS, dir string, wal bool) error {
	names, err := disk.List(dir)
	if err != nil {
		return err
	}
	// File numbers are padded, but can outgrow the padding.
	slices.SortFunc(names, func(a, b string) int {
		if len(a) != len(b) {
			return len(a) - len(b)
		}
		return strings.Compare(a, b)
	})
	var manifest, log string
	for _, name := range names {
		if rest, ok := strings.CutPrefix(name, manifestMarker); ok {
			_, manifest, _ = strings.Cut(rest, ".")
		} else if wal && isLog(name) {
			log = name
		}
	}
	for _, name := range []string{manifest, log} {
		if name != "" && err == nil {
			number, _ := strconv.ParseUint(strings.TrimSuffix(name, ".log"), 10, 64) // 0 for the manifest.
			err = checkLog(disk, disk.PathJoin(dir, name), uint32(number))
		}
	}
	return err
}

func isLog(name string) bool { return strings.HasSuffix(name, ".log") }

func checkLog(disk vfs.FS, path string, number uint32) (err error) {
	file, err := disk.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	buffer, bad, header := make([]byte, logBlockBytes), -1, oldLogHeader
	if number == 0 {
		header = manifestHeader
	}
	for start := 0; ; start += logBlockBytes {
		n, err := io.ReadFull(file, buffer)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		for at := 0; at+header <= n; {
			c := chunk(buffer[at:n])
			if c.sound(number) {
				if header = c.header(); bad >= 0 && c.beginsRecord() {
					return fmt.Errorf("%w: %s is corrupt at byte %d", ErrDamaged, path, bad)
				}
				at += header + c.length()
				continue
			}
			if bad < 0 {
				bad = start + at
			}
			size := c.damagedSize(number)
			if size == 0 {
				break
			}
			at += size
		}
		if n < logBlockBytes {
			return nil
		}
	}
}

// A chunk is the rest of a block, from a header on.
type chunk []byte

func (c chunk) length() int { return int(binary.LittleEndian.Uint16(c[4:])) }

// Types come in fours, one for each header: whole record, first, middle and last part.
func (c chunk) beginsRecord() bool { return (c[6]-1)%4 < 2 }

func (c chunk) header() int {
	return [...]int{manifestHeader, oldLogHeader, logHeader}[min((c[6]-1)/4, 2)]
}

func (c chunk) matches(crc uint32) bool {
	return (crc>>15|crc<<17)+0xa282ead8 == binary.LittleEndian.Uint32(c)
}

// ours tells a chunk from what an earlier use of the file left.
func (c chunk) ours(number uint32) bool {
	return c[6] != 0 && (number == 0 || binary.LittleEndian.Uint32(c[7:]) == number)
}

func (c chunk) sound(number uint32) bool {
	end := c.header() + c.length()
	return c.ours(number) && end <= len(c) && c.matches(crc32.Checksum(c[6:end], castagnoli))
}

// damagedSize returns where a sound chunk follows this bad one, or 0. It does not
// search for one, since a record's body could imitate it.
func (c chunk) damagedSize(number uint32) int {
	followed := func(size int) bool { return size+oldLogHeader <= len(c) && c[size:].sound(number) }
	for _, header := range [...]int{manifestHeader, oldLogHeader, logHeader} {
		if followed(header + c.length()) {
			return header + c.length()
		}
	}
	// The checksum does not cover the length, so it can stand in for a damaged one.
	for end, crc := 6, uint32(0); c.ours(number) && end < len(c); end++ {
		if crc = crc32.Update(crc, castagnoli, c[end:end+1]); c.matches(crc) && followed(end+1) {
			return end + 1
		}
	}
	return 0
}
