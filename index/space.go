package index

import (
	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// AppendGrows reports whether [Stream.Append] could add records. A store that is
// short of space still answers the rest: a repeat must learn that it has landed.
func (s *Stream) AppendGrows(view View, req *streambed.AppendRequest) (bool, error) {
	p, err := s.producer(view, req.Producer)
	if err != nil || s.Head.Closed != "" || p.Ended != "" {
		return false, err
	}
	if _, err := s.Head.nextSequence(p, req); err != nil {
		return false, err
	}
	return req.Attempt > p.Attempt || (req.Attempt == p.Attempt && req.Sequence+int64(len(req.Entries)) > p.Next), nil
}

// WriteGrows is [Stream.AppendGrows] for [Stream.Write].
func (s *Stream) WriteGrows(view View, req *streambed.WriteRequest) (bool, error) {
	_, due, err := s.admitWrite(view, req)
	return due && len(req.Entries) > 0, err
}

// StageGrows is [Stream.AppendGrows] for [Stream.Stage].
func (s *Stream) StageGrows(view View, task *streambed.Task, effects *protocol.Effects) (bool, error) {
	if len(effects.Entries) == 0 || s.Head.staged(task.ID) >= 0 {
		return false, nil
	}
	done, err := s.Head.receipt(view, task)
	return done == nil, err
}

// A Span is the keys in [Lo, Hi).
type Span struct{ Lo, Hi []byte }

// Reclaims returns the keys among which the next [Head.PlanCompaction] frees records, if it is due to.
func (h *Head) Reclaims() (Span, bool) {
	return Span{segmentKey(h.ID, 0), justAfter(segmentKey(h.ID, h.Base))}, h.ReclaimsAsked != h.ReclaimsDone
}

// StreamSpan returns all of a stream's own keys.
func StreamSpan(id streambed.StreamID) Span { return under(idKey(spaceStream, id)) }

func under(prefix []byte) Span { return Span{prefix, prefixEnd(prefix)} }
