package index

import (
	"bytes"
	"cmp"
	"errors"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

// topicIndex checks that the batches cover what the head says, that their ranges have every
// record, and that the ranges' own keys are just those. A reader would pass a record that they lack.
func (v *verifier) topicIndex(h *Head) error {
	wrong := h.corrupt(0, 0, errTopicIndex)
	// The two lists are in different orders, so they are compared by a sum.
	var sum uint64
	checksum := func(r topicRange) uint64 {
		return xxhash.Sum64(appendNumber(topicRangeKey(h.ID, r.hash, r.To), r.From))
	}
	covered := h.IndexedFrom
	err := h.topicBatches(v.view, math.MaxInt64, func(batch *topicBatch) (bool, error) {
		for _, r := range batch.ranges {
			sum += checksum(r)
		}
		if batch.To <= h.IndexedFrom {
			return true, nil
		}
		if batch.From > covered {
			return false, wrong
		}
		offsets := protocol.Range{From: covered, To: batch.To}
		covered = batch.To
		return true, v.topicBatch(h, batch, offsets)
	})
	if err != nil {
		return err
	}
	span := under(streamKey(h.ID, tagTopicRange))
	err = v.view.Scan(span.Lo, span.Hi, Ascending, func(key, value []byte) (bool, error) {
		r, err := h.parseTopicRange(key, value)
		sum -= checksum(r)
		return true, err
	})
	if err == nil && (sum != 0 || covered != h.Indexed) {
		return wrong
	}
	if err != nil || h.IndexedFrom == h.Indexed {
		return err
	}
	from, err := v.view.Get(streamKey(h.ID, tagIndexedFrom))
	if !bytes.Equal(from, appendNumber(nil, h.IndexedFrom)) {
		return cmp.Or(err, wrong)
	}
	return nil
}

// topicBatch checks that each record at the offsets is in a range of its topic.
func (v *verifier) topicBatch(h *Head, batch *topicBatch, offsets protocol.Range) error {
	byHash := map[uint64][]protocol.Range{}
	for _, r := range batch.ranges {
		byHash[r.hash] = append(byHash[r.hash], r.Range)
	}
	var records []streambed.Record
	var lacking error
	err := h.overlapping(v.view, offsets, func(seg *segment.Segment) (_ bool, err error) {
		if records, err = h.decode(seg, records[:0]); err != nil {
			return false, err
		}
		for _, r := range within(records, offsets.From, offsets.To) {
			hash := xxhash.Sum64String(r.Topic)
			ranges := byHash[hash]
			for len(ranges) > 0 && ranges[0].To <= r.Offset {
				ranges = ranges[1:]
				byHash[hash] = ranges
			}
			if len(ranges) == 0 || ranges[0].From > r.Offset {
				lacking = h.corrupt(r.Offset, r.Offset+1, errTopicIndex)
				return false, nil
			}
		}
		return true, nil
	})
	if errors.As(err, new(*streambed.CorruptError)) {
		return nil // The check of the records reports it.
	}
	return cmp.Or(err, lacking)
}
