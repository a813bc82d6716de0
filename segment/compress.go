package segment

import (
	"errors"
	"fmt"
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

// minCompressBytes is the payload below which compression gains less than it costs.
const minCompressBytes = 256

// Neither constructor can fail on these constant options, and neither starts a goroutine.
var (
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(2*TargetBytes))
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
		// It fails only past 8 MiB, which no payload is.
		*scratch, _ = minlz.Encode((*scratch)[:cap(*scratch)], payload, minlz.LevelFastest)
	} else {
		*scratch = zstdEncoder().EncodeAll(payload, (*scratch)[:0])
	}
	if len(*scratch) > len(payload)-len(payload)/8 {
		return payload, None
	}
	return *scratch, how
}

// decompress returns the payload in a buffer of its own.
func decompress(stored []byte, how Compression, size int) (payload []byte, err error) {
	switch how {
	case None:
		payload = append(payload, stored...)
	case Fast:
		if n, _ := minlz.DecodedLen(stored); n == size {
			payload, err = minlz.Decode(nil, stored)
		}
	case Small:
		// Zstandard takes its fastest path only with room to write past the end.
		payload, err = zstdDecoder().DecodeAll(stored, make([]byte, 0, size+64))
	default:
		err = fmt.Errorf("unknown compression %d", how)
	}
	if err == nil && len(payload) != size {
		err = errors.New("payload has the wrong size")
	}
	return payload, err
}
