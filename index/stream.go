package index

import (
	"fmt"
	"math"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

const (
	// A checkpoint is due after this many appends or bytes, which bounds the work of Load.
	checkpointAppends = 64
	checkpointBytes   = 1 << 20
	// Each stream's count is up to checkpointSpread less. Otherwise streams that began together would all checkpoint at once.
	checkpointSpread = 24
	// maxCachedProducers bounds the producers that a Stream remembers past a checkpoint.
	maxCachedProducers = 1024
)

// A Stream is the writable state of one stream. It is not safe for concurrent
// use, and may be forgotten at any time once its writes are applied.
type Stream struct {
	Head Head

	producers map[string]*producer
	// unsaved are the producers that have written since the checkpoint.
	unsaved                      []string
	unsavedAppends, unsavedBytes int
	// marks are the stream's entries in the store-wide lists, as last written.
	marks marks
}

// HeadKey returns the key of a stream's last checkpoint.
func HeadKey(id streambed.StreamID) []byte { return streamKey(id, tagHead) }

// ReadHead reads a stream's last checkpoint, or returns [streambed.ErrNotFound].
func ReadHead(view View, id streambed.StreamID) (*Head, error) {
	head, err := get[Head](view, id, HeadKey(id))
	if err != nil {
		return nil, err
	}
	if head == nil {
		return nil, NotFound(id)
	}
	head.ID = id
	return head, nil
}

// Load reads a stream's state, or returns [streambed.ErrNotFound].
func Load(view View, id streambed.StreamID) (*Stream, error) {
	head, err := ReadHead(view, id)
	if err != nil {
		return nil, err
	}
	s := &Stream{Head: *head, marks: head.marks()}
	err = s.Head.rollForward(view, func(records []streambed.Record, bodyBytes int) error {
		// A segment after the checkpoint is one append's, so it has one producer.
		p, err := s.producer(view, records[0].Producer)
		if err == nil {
			s.wrote(p, records, bodyBytes, 0)
		}
		return err
	})
	return s, err
}

// RollForward moves the head over the appends since it, with no checkpoint among them, and returns their
// records. It reads no producer, so the head is then fit for readers and not for writing.
func (h *Head) RollForward(view View) (all []streambed.Record, _ error) {
	err := h.rollForward(view, func(records []streambed.Record, _ int) error {
		all = append(all, records...)
		return nil
	})
	// A new epoch would have come with a checkpoint.
	for i := range all {
		all[i].Epoch = h.presentEpoch()
	}
	return all, err
}

func (h *Head) rollForward(view View, passed func(records []streambed.Record, bodyBytes int) error) error {
	var records []streambed.Record
	return h.segments(view, h.End, math.MaxInt64-1, Ascending, func(seg *segment.Segment) (_ bool, err error) {
		if seg.First != h.End || seg.Before != h.Sum {
			return false, h.corrupt(h.End, seg.End, errMissing)
		}
		if records, err = h.decode(seg, records[:0]); err != nil {
			return false, err
		}
		h.advance(records, seg.BodyBytes)
		return true, passed(records, seg.BodyBytes)
	})
}

// NotFound returns the error for a stream that does not exist.
func NotFound(id streambed.StreamID) error { return fmt.Errorf("%w: %s", streambed.ErrNotFound, id) }

// save makes head the stream's state and checkpoints it. It is the last step of
// an operation, which until then works on a copy so that a refusal changes nothing.
func (s *Stream) save(tx *Tx, head Head) {
	head.enterEpoch(tx)
	if head.dueSooner() {
		head.CompactAt = head.compactionDue()
	}
	s.Head, tx.Saved = head, true
	put(tx, streamKey(head.ID, tagHead), &head)
	for _, name := range s.unsaved {
		p := s.producers[name]
		put(tx, producerKey(head.ID, name), p)
		p.unsaved = false
	}
	s.unsaved, s.unsavedAppends, s.unsavedBytes = s.unsaved[:0], 0, 0
	if len(s.producers) > maxCachedProducers {
		s.producers = nil
	}
	s.mark(tx, head.marks())
}

// Truncate raises the base.
func (s *Stream) Truncate(tx *Tx, upTo int64) error {
	head := s.Head
	switch {
	case upTo > head.End:
		return &streambed.BeyondEndError{Offset: upTo, End: head.End}
	case upTo > head.Base:
		head.truncate(upTo)
		s.save(tx, head)
	}
	return nil
}

// truncate raises the base as far towards upTo as it can go.
func (h *Head) truncate(upTo int64) {
	upTo = min(upTo, h.End)
	if upTo > h.Base {
		h.Base = upTo
		h.ReclaimsAsked++
	}
}

// Delete removes all the stream's keys and its name. The Stream is not used again.
func (s *Stream) Delete(tx *Tx) {
	prefix := idKey(spaceStream, s.Head.ID)
	tx.deleteRange(prefix, prefixEnd(prefix))
	tx.delete(nameKey(s.Head.Name))
	s.mark(tx, marks{})
}
