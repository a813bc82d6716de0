package web

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/streambed/streambed"
)

// A position is where a reader stands.
type position struct {
	streambed.Cursor
	// pending is what a reader of text must know of the bytes before the cursor. See [view.joinText].
	pending string
}

const (
	// pendingMark comes between an offset and its pending bytes, in hexadecimal.
	pendingMark = "~"
	// epochMark comes before the epoch, in hexadecimal. A stream's id has no dot.
	epochMark = "."
	// earlyOffset is given for a stream that does not exist yet. It sorts before all that the stream will have.
	earlyOffset = "0000000000000000_0000000000"
)

// offset returns the position as the protocol's offset.
func (p position) offset() string {
	switch {
	case p.IsZero():
		return earlyOffset
	case p.pending != "":
		return formatOffset(p.Cursor) + pendingMark + hex.EncodeToString([]byte(p.pending))
	}
	return formatOffset(p.Cursor)
}

// parsePosition returns the start that an offset stands for, and its pending bytes.
func parsePosition(text string) (_ streambed.Start, pending string, _ error) {
	offset, suffix, marked := strings.Cut(text, pendingMark)
	if decoded, err := hex.DecodeString(suffix); marked && err == nil && isPending(decoded) {
		text, pending = offset, string(decoded)
	}
	start, err := parseOffset(text)
	return start, pending, err
}

// formatOffset returns a cursor as the protocol's offset. Unlike the cursor's own text it sorts in the stream's order.
func formatOffset(c streambed.Cursor) string {
	offset := fmt.Sprintf("%016d_%010d_%s", c.Offset, c.Notices, c.Stream)
	if c.Epoch == streambed.FirstEpoch {
		return offset
	}
	return fmt.Sprintf("%s%s%016x", offset, epochMark, uint64(c.Epoch))
}

// parseOffset also takes the text of a cursor, as a record has.
func parseOffset(text string) (streambed.Start, error) {
	switch text {
	case "-1", earlyOffset:
		return streambed.Beginning(), nil
	case "now":
		return streambed.End(), nil
	}
	if c, err := streambed.ParseCursor(text); err == nil && !c.IsZero() {
		return streambed.After(c), nil
	}
	// Formatting it again catches whatever these fail on.
	c := streambed.Cursor{Epoch: streambed.FirstEpoch}
	place, epoch, marked := strings.Cut(text, epochMark)
	if marked {
		bits, _ := strconv.ParseUint(epoch, 16, 64)
		c.Epoch = streambed.Epoch(bits)
	}
	if parts := strings.SplitN(place, "_", 3); len(parts) == 3 {
		c.Offset, _ = strconv.ParseInt(parts[0], 10, 64)
		c.Notices, _ = strconv.ParseInt(parts[1], 10, 64)
		_ = c.Stream.UnmarshalText([]byte(parts[2]))
	}
	if c.Stream == (streambed.StreamID{}) || formatOffset(c) != text {
		return streambed.Start{}, invalid("%.64q is not an offset; use -1, now, or one that this server gave", text)
	}
	return streambed.After(c), nil
}

func isRecordCursor(text string) bool {
	c, err := streambed.ParseCursor(text)
	return err == nil && !c.IsZero()
}

// The protocol's cursor is no position: it counts intervals, to keep a cache from answering one poll for ever.
const (
	intervalEpoch   = 1728432000 // 9 October 2024
	intervalSeconds = 20
	maxJitter       = 3600 / intervalSeconds
)

// nextInterval returns the cursor for a client that last had previous.
func nextInterval(previous int64) int64 {
	if now := (time.Now().Unix() - intervalEpoch) / intervalSeconds; now > previous {
		return now
	}
	return previous + 1 + rand.Int64N(maxJitter)
}
