package segment

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/streambed/streambed"
)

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

// Decode appends the segment's records to dst. They share one new buffer, not the segment's bytes.
func (s *Segment) Decode(dst []streambed.Record) ([]streambed.Record, error) {
	dst, _, err := s.DecodeInto(dst, nil)
	return dst, err
}

// DecodeInto is Decode with the bodies appended to buffer, which needs room for PayloadBytes and [Slack] or is moved.
func (s *Segment) DecodeInto(dst []streambed.Record, buffer []byte) ([]streambed.Record, []byte, error) {
	grown, err := decompress(slices.Grow(buffer, s.PayloadBytes+Slack), s.stored, s.compression, s.PayloadBytes)
	if err != nil {
		return dst, buffer, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	payload := grown[len(buffer):]
	count := int(s.End - s.First)
	all := slices.Grow(dst, count)[:len(dst)+count]
	records := all[len(dst):]

	in := reader{data: payload[:len(payload)-s.BodyBytes]}
	bodies := payload[len(in.data):]
	s.decodeRuns(&in, records)
	s.decodeTimes(&in, records)
	for i := range records {
		var size int64
		if len(in.data) > 0 && in.data[0] < 0x80 && int(in.data[0]) <= len(bodies) {
			size, in.data = int64(in.data[0]), in.data[1:]
		} else {
			size = in.number(int64(len(bodies)))
		}
		records[i].Body, bodies = bodies[:size:size], bodies[size:]
	}
	if in.failed || len(in.data)+len(bodies) > 0 {
		return dst, buffer, fmt.Errorf("%w: malformed payload", ErrCorrupt)
	}
	return all, grown, nil
}

func (s *Segment) decodeRuns(in *reader, records []streambed.Record) {
	topics := (&reader{data: s.topics}).table()
	producers, metadata := in.table(), in.table()
	next := make([]int64, len(producers))
	offset := s.First
	for len(records) > 0 {
		count := in.number(int64(len(records)))
		kind := in.number(int64(streambed.Finish))
		topic := in.number(int64(len(topics) - 1))
		meta := in.number(int64(len(metadata) - 1))
		producer := in.number(int64(len(producers) - 1))
		attempt, skip := in.number(math.MaxInt64), in.signed()
		if in.failed = in.failed || count == 0; in.failed {
			return
		}
		sequence := next[producer] + skip
		topicName, packed, producerName := topics[topic], streambed.Metadata(metadata[meta]), producers[producer]
		for i := range records[:count] {
			r := &records[i]
			r.Kind, r.Topic, r.Metadata = streambed.Kind(kind), topicName, packed
			r.Offset, r.From, r.Producer, r.Attempt, r.Sequence = offset+int64(i), 0, producerName, attempt, sequence+int64(i)
		}
		records, offset, next[producer] = records[count:], offset+count, sequence+count
	}
}

func (s *Segment) decodeTimes(in *reader, records []streambed.Record) {
	millis := s.Newest.UnixMilli()
	for end := int64(len(records)); end > 0 && !in.failed; {
		count := in.number(end)
		in.failed = in.failed || count == 0
		millis -= in.signed()
		at := time.UnixMilli(millis)
		for i := end - count; i < end; i++ {
			records[i].Time = at
		}
		end -= count
	}
}
