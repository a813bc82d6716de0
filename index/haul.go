package index

import (
	"slices"
	"sync"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

const (
	// One scan takes segments until either of these. The bytes are as stored.
	haulBytes, haulSegments = 256 << 10, 512
	// They are decoded until either of these, so that a page is still in a cache when it is read.
	blockBytes, blockRecords = 256 << 10, 1024
	// Records of largeBytes or more are decoded ahead. Moving smaller ones between cores costs more than it saves.
	largeBytes = 1 << 10
	// From inPlaceBytes on, a payload that is not compressed is not copied again to be decoded.
	inPlaceBytes = 16 << 10
)

// A haul is the segments of one scan, and one block of them decoded.
type haul struct {
	fetched sync.WaitGroup
	// reuse lets a block overwrite the one before. local makes a haul of large records no larger than a block.
	reuse, local bool

	segments []segment.Segment
	stored   []byte
	// end was the stream's. A segment can go past it, with records that may not be durable.
	end int64

	// next is the first segment that is yet to be decoded.
	next    int
	records []streambed.Record
	payload []byte
}

// A volume is how much some segments hold.
type volume struct{ segments, stored, records, payload int }

func (v *volume) add(seg *segment.Segment) {
	v.segments++
	v.stored += seg.StoredBytes()
	v.records += int(seg.End - seg.First)
	v.payload += seg.PayloadBytes
}

func (v *volume) isLarge() bool { return v.payload >= v.records*largeBytes }

// blocks returns how many blocks the segments would fill.
func (v *volume) blocks() float64 {
	return max(float64(v.records)/blockRecords, float64(v.payload)/blockBytes)
}

// hauls returns how many hauls like this one the segments would fill.
func (b *haul) hauls(v *volume) float64 {
	hauls := max(float64(v.segments)/haulSegments, float64(v.stored)/haulBytes)
	if b.local && v.isLarge() {
		return max(hauls, v.blocks())
	}
	return hauls
}

func inPlace(seg *segment.Segment) bool {
	return seg.Compression() == segment.None && seg.PayloadBytes >= inPlaceBytes
}

// take moves a segment's bytes out of the scan's. A merged one is decompressed on the way, since that is half the
// cost of reading it and a haul is fetched in the background. It makes hauls shorter, so it needs a local view.
func (b *haul) take(seg *segment.Segment) (err error) {
	decompress := b.local && seg.Compression() == segment.Small && seg.PayloadBytes >= inPlaceBytes
	buffer := &b.stored
	if !b.reuse && (decompress || inPlace(seg)) {
		// Records will refer to it.
		buffer = new([]byte)
	}
	if decompress {
		*buffer, err = seg.DecompressTo(*buffer)
	} else {
		*buffer = seg.MoveTo(*buffer)
	}
	return err
}

// fetch takes the segments that end in (after, upTo], until one is missing or it has room hauls' worth. Of large records it decodes the first block.
func (b *haul) fetch(view View, h *Head, after, upTo int64, room float64) {
	b.segments, b.stored, b.end, b.next = b.segments[:0], b.stored[:0], h.End, 0
	var taken volume
	_ = h.segments(view, after, upTo, Ascending, func(seg *segment.Segment) (bool, error) {
		if seg.First > after {
			return false, nil
		}
		if err := b.take(seg); err != nil {
			return false, err
		}
		taken.add(seg)
		b.segments, after = append(b.segments, *seg), seg.End
		return after < min(upTo, h.End) && b.hauls(&taken) < room, nil
	})
	b.records = b.records[:0]
	if taken.isLarge() {
		epochs := h.epochs(view)
		b.decode(&epochs)
	}
}

// stride estimates, from a haul that is not empty, how many records fill one. It is of whole segments.
func (b *haul) stride() int64 {
	var taken volume
	for i := range b.segments {
		taken.add(&b.segments[i])
	}
	fit := max(int(float64(taken.segments)/b.hauls(&taken)), 1)
	return int64(taken.records * fit / taken.segments)
}

// decode replaces the block with the next. After an error it leaves none.
func (b *haul) decode(epochs *epochs) {
	segments := b.segments[b.next:]
	var block volume
	copied := 0
	for i := range segments {
		if block.blocks() >= 1 {
			segments = segments[:i]
			break
		}
		block.add(&segments[i])
		if !inPlace(&segments[i]) {
			copied += segments[i].PayloadBytes
		}
	}
	if !b.reuse {
		b.records, b.payload = nil, nil
	}
	b.records, b.payload = slices.Grow(b.records[:0], block.records), slices.Grow(b.payload[:0], copied+segment.Slack)
	b.next += len(segments)
	var err error
	for i := 0; i < len(segments) && err == nil; i++ {
		if seg := &segments[i]; inPlace(seg) {
			b.records, err = seg.DecodeInPlace(b.records)
		} else {
			b.records, b.payload, err = seg.DecodeInto(b.records, b.payload)
		}
	}
	if err != nil || epochs.labelRecords(b.from(0)) != nil {
		b.records = b.records[:0]
	}
}

// from returns the block's durable records from an offset on.
func (b *haul) from(offset int64) []streambed.Record {
	if len(b.records) == 0 {
		return nil
	}
	return within(b.records, offset, b.end)
}

// has reports whether the block holds an offset, and hasNext whether the first segment after it does.
func (b *haul) has(offset int64) bool {
	records := b.from(offset)
	return len(records) > 0 && records[0].Offset == offset
}

func (b *haul) hasNext(offset int64) bool {
	return b.next < len(b.segments) && b.segments[b.next].First <= offset && offset < min(b.segments[b.next].End, b.end)
}
