package segment

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/minio/minlz"
)

// Compression is how a payload is stored. Its values are part of the format.
type Compression byte

// The compressions.
const (
	None Compression = iota
	// Fast is MinLZ, for the write path.
	Fast
	// Small is Zstandard, for segments merged in the background.
	Small
)

const (
	// minCompressBytes is the payload below which compression gains less than it costs.
	minCompressBytes = 256
	// minCodedBytes is the payload from which Huffman tables pay. Smaller ones are soon merged.
	minCodedBytes = 8 << 10
	sampleBytes   = 1 << 10
	// Slack is the room past a payload's end that Zstandard needs for its fastest path.
	Slack = 64
)

// Neither constructor can fail on these constant options, and neither starts a goroutine.
var (
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(2*TargetBytes))
		return encoder
	})
	zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(maxPayloadBytes))
		return decoder
	})
)

// compress returns the bytes to store and how they are compressed. It may use scratch.
func compress(scratch *[]byte, payload []byte, how Compression) ([]byte, Compression) {
	if how == None || len(payload) < minCompressBytes {
		return payload, None
	}
	if how == Fast {
		level := minlz.LevelSuperFast
		if len(payload) >= minCodedBytes && !isRepetitive(scratch, payload) {
			level = minlz.LevelSuperFastSIMD
		}
		// It fails only past 8 MiB, which no payload is.
		*scratch, _ = minlz.Encode((*scratch)[:cap(*scratch)], payload, level)
	} else {
		*scratch = zstdEncoder().EncodeAll(payload, (*scratch)[:0])
	}
	if len(*scratch) > len(payload)-len(payload)/8 {
		return payload, None
	}
	return *scratch, how
}

// isRepetitive reports whether matches alone shrink a sample to a third, as they do with
// small JSON events. Few literals are then left, and coding those costs more than it gains.
func isRepetitive(scratch *[]byte, payload []byte) bool {
	*scratch, _ = minlz.Encode((*scratch)[:cap(*scratch)], payload[len(payload)-sampleBytes:], minlz.LevelSuperFast)
	return len(*scratch) <= sampleBytes/3
}

var errPayloadSize = errors.New("payload has the wrong size")

// decompress appends the payload to dst.
func decompress(dst, stored []byte, how Compression, size int) (_ []byte, err error) {
	want := len(dst) + size
	if how != None {
		dst = slices.Grow(dst, size+Slack)
	}
	switch how {
	case None:
		dst = append(dst, stored...)
	case Fast:
		if n, _ := minlz.DecodedLen(stored); n == size {
			dst, err = minlz.AppendDecoded(dst, stored)
		}
	case Small:
		dst, err = zstdDecoder().DecodeAll(stored, dst)
	default:
		err = fmt.Errorf("unknown compression %d", how)
	}
	if err == nil && len(dst) != want {
		err = errPayloadSize
	}
	return dst, err
}
