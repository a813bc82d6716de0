package segment

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

var (
	stream       = streambed.StreamID{1, 2, 3}
	compressions = []Compression{None, Fast, Small}
)

// randomRecords makes runs of records that share their labels, as producers do.
func randomRecords(random *rand.Rand, count int) []streambed.Record {
	records := make([]streambed.Record, count)
	r := streambed.Record{Offset: random.Int64N(1 << 50), Time: time.UnixMilli(random.Int64N(1 << 41))}
	for i := range records {
		if i == 0 || random.IntN(4) == 0 {
			r.Kind, r.Topic = streambed.Kind(random.IntN(2)), fmt.Sprint("topic", random.IntN(4))
			r.Producer, r.Metadata = strings.Repeat("p", random.IntN(3)), streambed.Metadata(strings.Repeat("\x00", random.IntN(3)))
			r.Attempt, r.Sequence = random.Int64N(3), random.Int64()>>(1+random.IntN(63))
		}
		if random.IntN(3) == 0 {
			r.Time = r.Time.Add(time.Duration(random.IntN(2000)-500) * time.Millisecond)
		}
		r.Body = []byte(strings.Repeat(fmt.Sprint("word ", random.IntN(9)), random.IntN(12)))
		records[i] = r
		r.Offset, r.Sequence = r.Offset+1, r.Sequence+1
	}
	return records
}

func decode(data []byte) ([]streambed.Record, error) {
	seg, err := Open(stream, data)
	if err != nil {
		return nil, err
	}
	return seg.Decode(nil)
}

func TestRoundTrip(t *testing.T) {
	used := map[Compression]bool{}
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		records := randomRecords(random, 1+random.IntN(1<<random.IntN(13)))
		records = records[:Fit(records)]
		last := records[len(records)-1]
		data := Append([]byte("before"), stream, Sum{Digest: seed, Bytes: int64(seed) + 1}, records, compressions[seed%3])[len("before"):]

		seg, err := Open(stream, data)
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, []any{records[0].Offset, last.Offset + 1, Sum{Digest: seed, Bytes: int64(seed) + 1}, last.Time}, []any{seg.First, seg.End, seg.Before, seg.Newest})
		for _, topic := range []string{"topic0", "topic3", "absent"} {
			has := slices.ContainsFunc(records, func(r streambed.Record) bool { return r.Topic == topic })
			require.Equal(t, has, seg.HasAny([]string{topic}))
		}
		decoded, err := seg.Decode([]streambed.Record{last})
		require.NoError(t, err, "seed %d", seed)
		ahead := seg
		_, err = ahead.DecompressTo([]byte("before"))
		require.NoError(t, err, "seed %d", seed)
		clear(data)
		inPlace, err := ahead.DecodeInPlace(nil)
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, records, inPlace, "seed %d", seed)
		require.Equal(t, append([]streambed.Record{last}, records...), decoded, "seed %d", seed)
		used[seg.compression] = true
	}
	require.Len(t, used, len(compressions))
}

func TestTheLargestSegmentDecodes(t *testing.T) {
	records := make([]streambed.Record, MaxRecords+1)
	for i := range records {
		records[i] = streambed.Record{Offset: int64(i), Attempt: 1 << 62, Time: time.UnixMilli(int64(i) << 20)}
		records[i].Body = make([]byte, TargetBytes/MaxRecords)
	}
	big := &records[MaxRecords-1]
	big.Body, big.Metadata = make([]byte, streambed.MaxRecordBytes), streambed.Metadata(make([]byte, streambed.MaxMetadataBytes))
	require.Equal(t, MaxRecords, Fit(records))
	require.Equal(t, 1, Fit(records[MaxRecords-1:]))
	for _, how := range compressions {
		decoded, err := decode(Append(nil, stream, Sum{}, records[:MaxRecords], how))
		require.NoError(t, err)
		require.Equal(t, Sum{}.Add(records[:MaxRecords]), Sum{}.Add(decoded))
	}
}

func TestEveryDamagedByteIsDetected(t *testing.T) {
	for _, how := range compressions {
		data := Append(nil, stream, Sum{}, randomRecords(rand.New(rand.NewPCG(1, 0)), 20), how)
		_, err := Open(streambed.StreamID{9}, data)
		require.ErrorIs(t, err, ErrCorrupt, "another stream's")
		for i := range data {
			_, err := Open(stream, data[:i])
			require.ErrorIs(t, err, ErrCorrupt, "cut at byte %d", i)
			for bit := range 8 {
				damaged := slices.Clone(data)
				damaged[i] ^= 1 << bit
				_, err := Open(stream, damaged)
				require.ErrorIs(t, err, ErrCorrupt, "byte %d", i)

				// Under a matching checksum it may decode as other records, but does no worse.
				damaged = damaged[:len(data)-checksumBytes]
				if _, err := decode(binary.LittleEndian.AppendUint64(damaged, checksum(stream, damaged))); err != nil {
					require.ErrorIs(t, err, ErrCorrupt, "byte %d", i)
				}
			}
		}
	}
}

// These bytes and this digest are on users' disks and in their Histories. docs/format.md walks through them.
func TestTheFormatIsStable(t *testing.T) {
	records := []streambed.Record{
		{Entry: streambed.Entry{Topic: "t", Body: []byte("Hel")}, Offset: 5, Producer: "p", Attempt: 1, Time: time.UnixMilli(10)},
		{Entry: streambed.Entry{Topic: "t", Body: []byte("lo")}, Offset: 6, Producer: "p", Attempt: 1, Sequence: 1, Time: time.UnixMilli(13)},
	}
	require.Equal(t, "0100050217051a09070000000000000001017401017001000200000000010001000106030248656c6c6f87357afca46eb6f5", hex.EncodeToString(Append(nil, stream, Sum{Digest: 7, Bytes: 9}, records, Fast)))
	require.Equal(t, "3422406fc53a5f9c", fmt.Sprintf("%016x", Sum{Digest: 7}.Add(records).Digest))
}
