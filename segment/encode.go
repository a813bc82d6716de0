package segment

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/streambed/streambed"
)

// Fit returns how many of records, at least one, make the next segment.
func Fit(records []streambed.Record) int {
	size := 0
	for i := range records {
		if i == MaxRecords || size >= TargetBytes {
			return i
		}
		r := &records[i]
		size += len(r.Body)
		if i == 0 || !continues(&records[i-1], r) {
			size += len(r.Metadata) + len(r.Producer) + len(r.Topic)
		}
	}
	return len(records)
}

// Append encodes records onto dst. They are consecutive, no more than [Fit]
// allows, and follow what before sums up.
func Append(dst []byte, stream streambed.StreamID, before Sum, records []streambed.Record, how Compression) []byte {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	bodyBytes := e.fill(records)

	start := len(dst)
	dst = append(dst, version, byte(None))
	dst = binary.AppendUvarint(dst, uint64(records[0].Offset))
	dst = binary.AppendUvarint(dst, uint64(len(records)))
	dst = binary.AppendUvarint(dst, uint64(len(e.columns)+bodyBytes))
	dst = binary.AppendUvarint(dst, uint64(bodyBytes))
	dst = binary.AppendVarint(dst, records[len(records)-1].Time.UnixMilli())
	dst = binary.AppendUvarint(dst, uint64(before.Bytes))
	dst = binary.LittleEndian.AppendUint64(dst, before.Digest)
	dst = e.topics.appendTo(dst)

	// The payload is built in place, so that bodies that do not compress are copied once.
	payload := len(dst)
	dst = append(slices.Grow(dst, len(e.columns)+bodyBytes+checksumBytes), e.columns...)
	for i := range records {
		dst = append(dst, records[i].Body...)
	}
	if stored, how := compress(&e.compressed, dst[payload:], how); how != None {
		dst[start+1] = byte(how)
		dst = append(dst[:payload], stored...)
	}
	return binary.LittleEndian.AppendUint64(dst, checksum(stream, dst[start:]))
}

// checksum covers the stream's id too, so that a segment filed under another stream is caught.
func checksum(stream streambed.StreamID, data []byte) uint64 {
	return xxhash.Sum64(data) ^ xxhash.Sum64(stream[:])
}

// continues reports whether r belongs to the same run as the record before it.
func continues(before, r *streambed.Record) bool {
	return r.Sequence == before.Sequence+1 && r.Attempt == before.Attempt && r.Kind == before.Kind &&
		r.Topic == before.Topic && r.Producer == before.Producer && r.Metadata == before.Metadata
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

type encoder struct {
	topics, producers, metadata table
	// next is, by producer, the sequence after its last run.
	next                      []int64
	runs, columns, compressed []byte
}

// fill builds the topic table and the payload up to the bodies, and returns the size of those.
func (e *encoder) fill(records []streambed.Record) (bodyBytes int) {
	e.topics.reset()
	e.producers.reset()
	e.metadata.reset()
	e.next, e.runs = e.next[:0], e.runs[:0]
	for first := 0; first < len(records); {
		end := first + 1
		for end < len(records) && continues(&records[end-1], &records[end]) {
			end++
		}
		e.addRun(&records[first], end-first)
		first = end
	}

	out := e.producers.appendTo(e.columns[:0])
	out = e.metadata.appendTo(out)
	out = append(out, e.runs...)
	// Times count back from the header's, in spans of records that share one.
	for end := len(records); end > 0; {
		first := end - 1
		for first > 0 && records[first-1].Time.Equal(records[first].Time) {
			first--
		}
		later := records[min(end, len(records)-1)].Time
		out = binary.AppendUvarint(out, uint64(end-first))
		out = binary.AppendVarint(out, later.UnixMilli()-records[first].Time.UnixMilli())
		end = first
	}
	for i := range records {
		out = binary.AppendUvarint(out, uint64(len(records[i].Body)))
		bodyBytes += len(records[i].Body)
	}
	e.columns = out
	return bodyBytes
}

func (e *encoder) addRun(first *streambed.Record, count int) {
	producer := e.producers.index(first.Producer)
	if producer == len(e.next) {
		e.next = append(e.next, 0)
	}
	e.runs = binary.AppendUvarint(e.runs, uint64(count))
	e.runs = binary.AppendUvarint(e.runs, uint64(first.Kind))
	e.runs = binary.AppendUvarint(e.runs, uint64(e.topics.index(first.Topic)))
	e.runs = binary.AppendUvarint(e.runs, uint64(e.metadata.index(string(first.Metadata))))
	e.runs = binary.AppendUvarint(e.runs, uint64(producer))
	e.runs = binary.AppendUvarint(e.runs, uint64(first.Attempt))
	// Nearly always 0, so that interleaved producers still compress.
	e.runs = binary.AppendVarint(e.runs, first.Sequence-e.next[producer])
	e.next[producer] = first.Sequence + int64(count)
}

// A table numbers the distinct strings of one column.
type table struct {
	strings []string
	// indexes leaves out the first string, which is usually the only one.
	indexes map[string]int
}

func (t *table) reset() {
	clear(t.indexes)
	t.strings = t.strings[:0]
}

func (t *table) index(s string) int {
	if len(t.strings) == 0 {
		t.strings = append(t.strings, s)
	}
	if s == t.strings[0] {
		return 0
	}
	i, ok := t.indexes[s]
	if !ok {
		if t.indexes == nil {
			t.indexes = map[string]int{}
		}
		i = len(t.strings)
		t.strings, t.indexes[s] = append(t.strings, s), i
	}
	return i
}

func (t *table) appendTo(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(t.strings)))
	for _, s := range t.strings {
		dst = append(binary.AppendUvarint(dst, uint64(len(s))), s...)
	}
	return dst
}
