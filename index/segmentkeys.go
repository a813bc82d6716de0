package index

import "github.com/streambed/streambed"

// SegmentsEnding returns the keys of a stream's segments whose ends are from first to last.
func SegmentsEnding(id streambed.StreamID, first, last int64) Span {
	return Span{segmentKey(id, first), justAfter(segmentKey(id, last))}
}

// ParseSegmentKey returns the stream and the end of the segment that a key holds, if it is a segment's key.
func ParseSegmentKey(key []byte) (id streambed.StreamID, end int64, ok bool) {
	if len(key) != 1+len(id)+1+8 || key[0] != spaceStream || key[1+len(id)] != tagSegment {
		return id, 0, false
	}
	return streambed.StreamID(key[1:]), segmentEnd(key), true
}
