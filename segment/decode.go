package segment

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/streambed/streambed"
)

var errMalformed = fmt.Errorf("%w: malformed payload", ErrCorrupt)

// A Segment is a checked segment whose payload is still encoded. It refers to the bytes it was opened on.
type Segment struct {
	// First and End bound the offsets, End exclusive.
	First, End int64
	// Before sums up the stream below First.
	Before Sum
	// Newest is the time of the last record.
	Newest time.Time
	// BodyBytes is the size of the bodies, and PayloadBytes that of the whole payload, uncompressed.
	BodyBytes, PayloadBytes int

	compression    Compression
	topics, stored []byte
}

// Open checks data against its checksum and reads its header.
func Open(stream streambed.StreamID, data []byte) (Segment, error) {
	if len(data) < 2+checksumBytes {
		return Segment{}, fmt.Errorf("%w: only %d bytes", ErrCorrupt, len(data))
	}
	data, sum := data[:len(data)-checksumBytes], data[len(data)-checksumBytes:]
	if checksum(stream, data) != binary.LittleEndian.Uint64(sum) {
		return Segment{}, fmt.Errorf("%w: checksum mismatch", ErrCorrupt)
	}
	if data[0] != version {
		return Segment{}, fmt.Errorf("%w: unknown version %d", ErrCorrupt, data[0])
	}
	s := Segment{compression: Compression(data[1])}
	in := reader{data: data[2:]}
	s.First = in.number(math.MaxInt64 - MaxRecords)
	s.End = s.First + in.number(MaxRecords)
	s.PayloadBytes = int(in.number(maxPayloadBytes))
	s.BodyBytes = int(in.number(int64(s.PayloadBytes)))
	s.Newest = time.UnixMilli(in.signed())
	s.Before.Bytes = in.number(math.MaxInt64 - maxPayloadBytes)
	if digest := in.bytes(8); !in.failed {
		s.Before.Digest = binary.LittleEndian.Uint64(digest)
	}
	s.topics = in.data
	for range in.number(MaxRecords) {
		in.field()
	}
	s.stored = in.data
	if in.failed || s.End == s.First {
		return Segment{}, fmt.Errorf("%w: malformed header", ErrCorrupt)
	}
	return s, nil
}

// HasAny reports whether some record has one of the topics, which are sorted.
func (s *Segment) HasAny(topics []string) bool {
	in := reader{data: s.topics}
	for range in.number(MaxRecords) {
		if _, found := slices.BinarySearch(topics, string(in.field())); found {
			return true
		}
	}
	return false
}

// MoveTo appends to buffer the bytes that the segment refers to, and makes it refer to those.
func (s *Segment) MoveTo(buffer []byte) []byte {
	// The stored payload is the end of topics.
	buffer = append(buffer, s.topics...)
	s.topics, s.stored = buffer[len(buffer)-len(s.topics):], buffer[len(buffer)-len(s.stored):]
	return buffer
}

// DecompressTo is [Segment.MoveTo] that leaves the segment uncompressed. After an error it is not to be used.
func (s *Segment) DecompressTo(buffer []byte) ([]byte, error) {
	start, table := len(buffer), s.topics[:len(s.topics)-len(s.stored)]
	buffer = append(slices.Grow(buffer, len(table)+s.PayloadBytes+Slack), table...)
	buffer, err := decompress(buffer, s.stored, s.compression, s.PayloadBytes)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	s.topics, s.stored, s.compression = buffer[start:], buffer[start+len(table):], None
	return buffer, nil
}

// Decode appends the segment's records to dst. They share one new buffer, not the segment's bytes.
func (s *Segment) Decode(dst []streambed.Record) ([]streambed.Record, error) {
	dst, _, err := s.DecodeInto(dst, nil)
	return dst, err
}

// DecodeInto is Decode with the bodies appended to buffer, which needs room for PayloadBytes and [Slack] or is moved.
func (s *Segment) DecodeInto(dst []streambed.Record, buffer []byte) ([]streambed.Record, []byte, error) {
	grown, err := decompress(buffer, s.stored, s.compression, s.PayloadBytes)
	if err != nil {
		return dst, buffer, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	if dst, err = s.decodePayload(dst, grown[len(buffer):]); err != nil {
		return dst, buffer, err
	}
	return dst, grown, nil
}

// StoredBytes returns the size of what [Segment.MoveTo] moves.
func (s *Segment) StoredBytes() int { return len(s.topics) }

// Compression returns how the payload is stored.
func (s *Segment) Compression() Compression { return s.compression }

// DecodeInPlace is Decode for a segment that is not compressed. The bodies are the segment's own bytes.
func (s *Segment) DecodeInPlace(dst []streambed.Record) ([]streambed.Record, error) {
	if len(s.stored) != s.PayloadBytes {
		return dst, fmt.Errorf("%w: %w", ErrCorrupt, errPayloadSize)
	}
	return s.decodePayload(dst, s.stored)
}

// A decoder is the columns of one payload.
type decoder struct {
	// These stay from one segment to the next, which nearly always has the same strings.
	topics, producers, metadata []string

	// next is, by producer, the sequence after its last run.
	next []int64
	runs []run
	// spans are last first, as they are stored.
	spans []span
}

// A run is records that differ only in their sequence, time and body. The strings are indexes into the tables.
type run struct {
	count, topic, metadata, producer int32
	kind                             streambed.Kind
	attempt, sequence                int64
}

// A span is records that share a time.
type span struct{ count, millis int64 }

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// decodePayload writes each record once and whole, since a large segment's records do not fit the core's cache.
func (s *Segment) decodePayload(dst []streambed.Record, payload []byte) ([]streambed.Record, error) {
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	count := s.End - s.First
	in := reader{data: payload[:len(payload)-s.BodyBytes]}
	bodies := payload[len(in.data):]
	d.topics = (&reader{data: s.topics}).table(d.topics)
	d.producers, d.metadata = in.table(d.producers), in.table(d.metadata)
	d.readRuns(&in, count)
	d.readSpans(&in, count, s.Newest.UnixMilli())
	if in.failed {
		return dst, errMalformed
	}
	all := slices.Grow(dst, int(count))[:len(dst)+int(count)]
	records, offset, spans := all[len(dst):], s.First, d.spans
	var at time.Time
	var sameTime int64
	for _, run := range d.runs {
		topic, metadata, producer := d.topics[run.topic], streambed.Metadata(d.metadata[run.metadata]), d.producers[run.producer]
		for i := range records[:run.count] {
			if sameTime == 0 {
				last := spans[len(spans)-1]
				at, sameTime, spans = time.UnixMilli(last.millis), last.count, spans[:len(spans)-1]
			}
			var size int64
			if len(in.data) > 0 && in.data[0] < 0x80 && int(in.data[0]) <= len(bodies) {
				size, in.data = int64(in.data[0]), in.data[1:]
			} else {
				size = in.number(int64(len(bodies)))
			}
			r := &records[i]
			r.Kind, r.Topic, r.Metadata, r.Body = run.kind, topic, metadata, bodies[:size:size]
			r.Offset, r.From, r.Producer, r.Attempt, r.Sequence = offset, 0, producer, run.attempt, run.sequence+int64(i)
			r.Time, r.Epoch = at, 0
			bodies, offset, sameTime = bodies[size:], offset+1, sameTime-1
		}
		records = records[run.count:]
	}
	if in.failed || len(in.data)+len(bodies) > 0 {
		return dst, errMalformed
	}
	return all, nil
}

func (d *decoder) readRuns(in *reader, records int64) {
	d.next = append(d.next[:0], make([]int64, len(d.producers))...)
	for d.runs = d.runs[:0]; records > 0; {
		r := run{
			count:    int32(in.number(records)),
			kind:     streambed.Kind(in.number(int64(streambed.Finish))),
			topic:    int32(in.number(int64(len(d.topics) - 1))),
			metadata: int32(in.number(int64(len(d.metadata) - 1))),
			producer: int32(in.number(int64(len(d.producers) - 1))),
			attempt:  in.number(math.MaxInt64),
			sequence: in.signed(),
		}
		if in.failed = in.failed || r.count == 0; in.failed {
			return
		}
		r.sequence += d.next[r.producer]
		d.next[r.producer] = r.sequence + int64(r.count)
		d.runs, records = append(d.runs, r), records-int64(r.count)
	}
}

func (d *decoder) readSpans(in *reader, records, millis int64) {
	for d.spans = d.spans[:0]; records > 0 && !in.failed; {
		count := in.number(records)
		in.failed = in.failed || count == 0
		millis -= in.signed()
		d.spans, records = append(d.spans, span{count, millis}), records-count
	}
}
