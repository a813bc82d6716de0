package index

import (
	"encoding/binary"
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

var errDigest = errors.New("the records do not match the stream's digest")

// stream checks all that belongs to one stream, given its checkpoint.
func (v *verifier) stream(h *Head) error {
	if h.Base < 0 || h.Base > h.End {
		return damage("its base is %d and its end %d", h.Base, h.End)
	}
	errs := []error{
		v.records(h), v.topicIndex(h), v.work(h), values[endedEpoch](v.view, h.ID, tagEpoch),
		values[producer](v.view, h.ID, tagProducer), values[notice](v.view, h.ID, tagNotice), values[pin](v.view, h.ID, tagPin),
		values[otherPin](v.view, h.ID, tagOtherPin),
		values[receipt](v.view, h.ID, tagReceipt), values[run](v.view, h.ID, tagRun),
		values[cursors](v.view, h.ID, tagCarried), values[reclaimedTopic](v.view, h.ID, tagTopic),
		values[protocol.Listener](v.view, h.ID, tagListener), values[protocol.Subscriptions](v.view, h.ID, tagListened),
	}
	for at, task := range h.Stages {
		trial := *h
		effects, err := trial.unstage(&Tx{View: v.view}, at)
		if err == nil {
			_, err = h.stagedEntries(v.view, task.ID, effects.Parts)
		}
		errs = append(errs, err)
	}
	if !h.EpochFrom.IsZero() {
		errs = append(errs, v.expect(epochKey(h.EpochFrom), nil, "the record of its last epoch"))
	}
	if h.CarriedBy != "" {
		errs = append(errs, v.expect(carriedKey(h.ID, h.CarriedBy), nil, "the record of where its readers resume"))
	}
	if h.marks().pending != (pendingMark{}) {
		errs = append(errs, v.expect(idKey(spacePending, h.ID), nil, "its entry in the list of unfinished tasks"))
	}
	for _, err := range errs {
		if err = v.note(h.ID, err); err != nil {
			return err
		}
	}
	return nil
}

func values[T stored](view View, id streambed.StreamID, tag byte) error {
	span := under(streamKey(id, tag))
	return scan(view, id, span.Lo, span.Hi, func(*T) bool { return true })
}

// records decodes every segment, pinned ones too, and checks that they chain without a hole from the base to the end.
func (v *verifier) records(h *Head) error {
	// The last segment was [last, next), and sum is the digest after it if it was sound.
	var last, next int64
	var sum *segment.Sum
	var records []streambed.Record
	report := func(from, to int64, cause error) { _ = v.note(h.ID, h.corrupt(from, to, cause)) }
	visit := func(key, value []byte) (bool, error) {
		end := segmentEnd(key)
		seg, err := segment.Open(h.ID, value)
		if err == nil && (seg.End != end || seg.First < next) {
			err = errors.New("a segment is out of place")
		}
		if err == nil {
			records, err = seg.Decode(records[:0])
		}
		if err != nil {
			report(max(next, end-segment.MaxRecords), end, err)
			next, sum = end, nil
			return true, nil
		}
		after := seg.Before.Add(records)
		switch from := max(next, h.Base); {
		case seg.First > from:
			report(from, seg.First, errMissing)
		case seg.First == next && sum != nil && seg.Before != *sum:
			// Either of the two can be the wrong one.
			report(last, end, errDigest)
		case end == h.End && after != h.Sum:
			report(seg.First, end, errDigest)
		}
		last, next, sum = seg.First, end, &after
		return true, nil
	}
	span := under(streamKey(h.ID, tagSegment))
	err := v.view.Scan(span.Lo, span.Hi, Ascending, visit)
	if unreadable, ok := errors.AsType[*streambed.CorruptError](err); ok {
		// The view cannot step over the damage, so find its far side from the end.
		resume, to := span.Hi, max(h.End, next+1)
		err = v.view.Scan(segmentKey(h.ID, next+1), span.Hi, Descending, func(_, value []byte) (bool, error) {
			seg, err := segment.Open(h.ID, value)
			if err == nil {
				resume, to = segmentKey(h.ID, seg.End), seg.First
			}
			return err == nil, nil
		})
		if err != nil && !errors.As(err, new(*streambed.CorruptError)) {
			return err
		}
		report(next, max(to, next+1), unreadable.Cause)
		next, sum = to, nil
		// Damage that this meets is the same again.
		err = v.view.Scan(resume, span.Hi, Ascending, visit)
		if errors.As(err, new(*streambed.CorruptError)) {
			return nil
		}
	}
	if from := max(next, h.Base); err == nil && from < h.End {
		report(from, h.End, errMissing)
	}
	return err
}

func segmentEnd(key []byte) int64 { return int64(binary.BigEndian.Uint64(key[len(key)-8:])) }
