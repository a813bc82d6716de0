package fuzz

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

var decodeStream = streambed.StreamID{0: 1, 15: 0xff}

// decodeWithin fails the test if decode allocates more than limit bytes.
func decodeWithin(t *testing.T, limit int, decode func()) {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	before := sample[0].Value.Uint64()
	decode()
	metrics.Read(sample)
	// The runtime counts small allocations late, so earlier ones can fall in this span.
	const slack = 4 << 20
	require.LessOrEqual(t, sample[0].Value.Uint64()-before, uint64(limit+slack), "bytes allocated")
}

// decodeRepair gives data the checksum of a segment, so that the parser behind it is reached.
func decodeRepair(data []byte) []byte {
	data = slices.Clip(data[:max(len(data)-8, 0)])
	return binary.LittleEndian.AppendUint64(data, xxhash.Sum64(data)^xxhash.Sum64(decodeStream[:]))
}

// FuzzSegment gives any bytes to the segment decoder. They are refused, or are records that encode and decode again.
func FuzzSegment(f *testing.F) {
	records := make([]streambed.Record, 12)
	for i := range records {
		records[i] = streambed.Record{
			Entry: streambed.Entry{
				Kind: streambed.Kind(i / 11), Topic: "ab"[i/8:], Metadata: streambed.Metadata("mm"[i%2:]), Body: bytes.Repeat([]byte{byte(i)}, 9*i),
			},
			Offset: int64(300 + i), Producer: "pq"[i/5:], Attempt: 1, Sequence: int64(i), Time: time.UnixMilli(int64(i / 3)),
		}
	}
	for _, how := range []segment.Compression{segment.None, segment.Fast, segment.Small} {
		for _, count := range []int{1, len(records)} {
			f.Add(segment.Append(nil, decodeStream, segment.Sum{Digest: 7, Bytes: 9}, records[:count], how))
		}
		// Headers that claim the most a segment can hold, and far more.
		for _, size := range []uint64{8 << 20, 1 << 30, math.MaxUint64} {
			header := binary.AppendUvarint([]byte{1, byte(how), 0, 0x80, 0x20}, size)
			f.Add(append(header, make([]byte, 24)...))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		repaired := decodeRepair(data)
		if !bytes.Equal(data, repaired) {
			_, err := segment.Open(decodeStream, data)
			require.ErrorIs(t, err, segment.ErrCorrupt)
		}
		seg, err := segment.Open(decodeStream, repaired)
		var records []streambed.Record
		if err == nil {
			// The payload, and its tables once more as strings.
			decodeWithin(t, 2*seg.PayloadBytes+2*len(data), func() { records, err = seg.Decode(nil) })
		}
		if err != nil {
			require.ErrorIs(t, err, segment.ErrCorrupt)
			return
		}
		require.LessOrEqual(t, seg.PayloadBytes, 8<<20)
		require.Len(t, records, int(seg.End-seg.First))
		require.Equal(t, seg.BodyBytes, int(segment.Sum{}.Add(records).Bytes))
		require.True(t, seg.HasAny([]string{records[len(records)-1].Topic}))

		records = records[:segment.Fit(records)]
		again, err := segment.Open(decodeStream, segment.Append(nil, decodeStream, seg.Before, records, segment.Fast))
		require.NoError(t, err)
		decoded, err := again.Decode(nil)
		require.NoError(t, err)
		require.Equal(t, records, decoded)
	})
}

// FuzzText gives any text to what reads cursors, stream ids and metadata.
func FuzzText(f *testing.F) {
	for _, seed := range []string{
		"", decodeStream.String(), strings.Repeat("_", 64), "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
		streambed.Cursor{Stream: decodeStream, Offset: 5, Notices: 1}.String(),
		streambed.Cursor{Stream: decodeStream, Offset: math.MaxInt64, Notices: math.MaxInt64}.String(),
		streambed.Cursor{Stream: decodeStream, Offset: -1}.String(),
		string(streambed.NewMetadata(map[string][]byte{"encoding": []byte("json/plain"), "": nil})),
	} {
		f.Add(seed, int64(len(seed)-1), int64(1))
	}
	f.Fuzz(func(t *testing.T, text string, offset, notices int64) {
		var cursor streambed.Cursor
		var id streambed.StreamID
		var cursorErr, idErr error
		size := 0
		decodeWithin(t, 8*len(text), func() {
			cursorErr, idErr = cursor.UnmarshalText([]byte(text)), id.UnmarshalText([]byte(text))
			for key, value := range streambed.Metadata(text).All() {
				size += len(key) + len(value)
			}
		})
		require.LessOrEqual(t, size, len(text))
		for spelling, err := range map[interface{ String() string }]error{cursor: cursorErr, id: idErr} {
			if err != nil {
				require.ErrorIs(t, err, streambed.ErrInvalid)
			} else {
				require.Equal(t, text, spelling.String(), "a value has one spelling")
			}
		}

		// The fuzzer cannot guess a checksum, so it chooses a cursor too.
		made := streambed.Cursor{Offset: offset, Notices: notices}
		copy(made.Stream[:], text)
		if parsed, err := streambed.ParseCursor(made.String()); offset < 0 || notices < 0 {
			require.ErrorIs(t, err, streambed.ErrInvalid)
		} else {
			require.NoError(t, err)
			require.Equal(t, made, parsed)
		}

		pairs, packed := maps.Collect(streambed.Metadata(text).All()), map[string][]byte{}
		for key, value := range pairs {
			packed[key] = []byte(value)
		}
		require.Equal(t, pairs, maps.Collect(streambed.NewMetadata(packed).All()))
	})
}
