package index

import (
	"bytes"
	"cmp"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

// A producer is the dedupe state of one producer's newest attempt, and what stands of the earlier ones. Its size is constant.
//
// It holds no hash of the content: a repeat is compared with the records
// themselves. That costs a first append nothing, and a hash of a short token
// would give away what a codec had encrypted.
type producer struct {
	Attempt int64 `json:"attempt"`
	Next    int64 `json:"next"`
	// First is the offset of sequence 0.
	First int64 `json:"first"`
	// Anchor is where the attempt's last unbroken run of offsets begins.
	Anchor landmark `json:"anchor"`
	// Writes counts the attempt's [streambed.WriteRequest]s.
	Writes int64 `json:"writes,omitempty"`
	// Sent is no earlier than that of any append that landed. Only an anonymous producer has it.
	Sent int64 `json:"sent,omitempty"`
	// Started is when Temporal started the attempt, in Unix microseconds, if that is known.
	Started int64 `json:"started,omitempty"`
	// Overruled is the latest start time of an attempt that a verdict made stale. It can be after Started.
	Overruled int64 `json:"overruled,omitempty"`

	// Kept holds the records of earlier attempts that still stand, and Wrote says that those attempts wrote any.
	Kept  protocol.Range `json:"kept,omitzero"`
	Wrote bool           `json:"wrote,omitempty"`
	// Ended is set once a verdict has ended the producer, and Void once one has taken back all its records.
	Ended streambed.Outcome `json:"ended,omitempty"`
	Void  bool              `json:"void,omitempty"`

	// found is the last repeat compared, so that repeating a whole attempt reads the log once.
	found   landmark
	unsaved bool
}

// A landmark is the offset of one sequence.
type landmark struct {
	Sequence int64 `json:"sequence"`
	Offset   int64 `json:"offset"`
}

// earliest returns an offset that the record with this sequence is not below.
func (p *producer) earliest(sequence int64) int64 {
	offset := p.First + sequence
	for _, known := range [...]landmark{p.Anchor, p.found} {
		if known.Sequence <= sequence {
			offset = max(offset, known.Offset+sequence-known.Sequence)
		}
	}
	return offset
}

// producer returns the named producer's state, which is zero if it never wrote.
func (s *Stream) producer(view View, name string) (*producer, error) {
	if name == "" {
		return new(producer), nil
	}
	if p, ok := s.producers[name]; ok {
		return p, nil
	}
	p, err := get[producer](view, s.Head.ID, producerKey(s.Head.ID, name))
	if p == nil {
		return new(producer), err
	}
	if len(s.producers) < maxCachedProducers {
		s.remember(name, p)
	}
	return p, nil
}

func (s *Stream) remember(name string, p *producer) {
	if s.producers == nil {
		s.producers = map[string]*producer{}
	}
	s.producers[name] = p
}

// Producer says where a producer stands.
func (s *Stream) Producer(view View, name string) (streambed.ProducerInfo, error) {
	p, err := s.producer(view, name)
	return p.info(), err
}

func (p *producer) info() streambed.ProducerInfo {
	return streambed.ProducerInfo{Attempt: p.Attempt, Next: p.Next, Ended: p.Ended}
}

// begin readies p for an attempt to write at an offset, and notes it for the next checkpoint.
func (s *Stream) begin(name string, p *producer, attempt, offset int64) {
	if attempt != p.Attempt {
		p.restart(attempt, offset)
	}
	s.changed(name, p)
}

// restart makes p the state of a newer attempt, with no earlier record left for a notice to take back.
func (p *producer) restart(attempt, offset int64) {
	*p = producer{Attempt: attempt, First: offset, Wrote: p.hasWritten(), unsaved: p.unsaved}
}

func (p *producer) hasWritten() bool { return p.Wrote || p.Next > 0 }

// changed notes p for the next checkpoint.
func (s *Stream) changed(name string, p *producer) {
	// Records with no producer leave no state.
	if !p.unsaved && name != "" {
		p.unsaved, s.unsaved = true, append(s.unsaved, name)
		s.remember(name, p)
	}
}

// wrote moves p over consecutive records of its own. Sent is that of their append, or 0.
func (s *Stream) wrote(p *producer, records []streambed.Record, bodyBytes int, sent int64) {
	first := &records[0]
	s.begin(first.Producer, p, first.Attempt, first.Offset)
	p.Sent = s.Head.noteAnonymous(p, first, sent)
	p.advance(records)
	s.unsavedAppends++
	s.unsavedBytes += bodyBytes
}

// advance moves p over consecutive records of its present attempt.
func (p *producer) advance(records []streambed.Record) {
	first := &records[0]
	if first.Sequence == 0 {
		p.First = first.Offset // The attempt may have begun before its first record.
	} else if p.Next == 0 {
		p.First = 0 // It was forgotten, so its first record can be anywhere.
	}
	if first.Offset-p.Anchor.Offset != first.Sequence-p.Anchor.Sequence {
		p.Anchor = landmark{Sequence: first.Sequence, Offset: first.Offset}
	}
	p.Next = first.Sequence + int64(len(records))
}

// compareRepeats checks entries, which start at req.Sequence, against the records
// that have their sequences, and returns the offset after the last.
func (h *Head) compareRepeats(view View, p *producer, req streambed.AppendRequest, entries []streambed.Entry) (int64, error) {
	last := req.Sequence + int64(len(entries)) - 1
	var records []streambed.Record
	// Below this a segment can hold the same sequences, from before the producer was forgotten.
	from := max(p.earliest(req.Sequence), h.Base)
	err := h.cover(view, from, Ascending, func(seg *segment.Segment) (_ bool, err error) {
		if records, err = h.decode(seg, records[:0]); err != nil {
			return false, err
		}
		for i := range records {
			r := &records[i]
			if r.Producer != req.Producer || r.Attempt != req.Attempt || r.Sequence < req.Sequence || r.Offset < from {
				continue
			}
			if r.Sequence > last {
				return false, nil
			}
			if !sameEntry(&r.Entry, &entries[r.Sequence-req.Sequence]) {
				return false, &streambed.ConflictError{Producer: r.Producer, Attempt: r.Attempt, Sequence: r.Sequence, Offset: r.Offset}
			}
			p.found = landmark{Sequence: r.Sequence, Offset: r.Offset}
			if r.Sequence == last {
				return false, nil
			}
		}
		return true, nil
	})
	return p.earliest(last) + 1, err
}

func sameEntry(stored, sent *streambed.Entry) bool {
	return stored.Kind == sent.Kind && stored.Topic == cmp.Or(sent.Topic, streambed.DefaultTopic) &&
		stored.Metadata == sent.Metadata && bytes.Equal(stored.Body, sent.Body)
}
