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

// Load reads a stream's state, or returns [streambed.ErrNotFound].
func Load(view View, id streambed.StreamID) (*Stream, error) {
	head, err := get[Head](view, id, streamKey(id, tagHead))
	if err != nil {
		return nil, err
	}
	if head == nil {
		return nil, NotFound(id)
	}
	head.ID = id
	s := &Stream{Head: *head, marks: head.marks()}
	var records []streambed.Record
	err = head.segments(view, head.End, math.MaxInt64-1, Ascending, func(seg *segment.Segment) (bool, error) {
		if seg.First != s.Head.End || seg.Before != s.Head.Sum {
			return false, head.corrupt(s.Head.End, seg.End, errMissing)
		}
		if records, err = head.decode(seg, records[:0]); err != nil {
			return false, err
		}
		// A segment after the checkpoint is one append's, so it has one producer.
		p, err := s.producer(view, records[0].Producer)
		if err != nil {
			return false, err
		}
		s.Head.advance(records, seg.BodyBytes)
		s.wrote(p, records, seg.BodyBytes, 0)
		return true, nil
	})
	return s, err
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
