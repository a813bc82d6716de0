package index

import (
	"fmt"

	"github.com/streambed/streambed"
)

// Write applies a request that has passed its Validate.
func (s *Stream) Write(tx *Tx, req *streambed.WriteRequest) (streambed.WriteResult, error) {
	p, due, err := s.admitWrite(tx.View, req)
	if err != nil {
		return streambed.WriteResult{}, err
	}
	if due {
		s.write(tx, req, p)
	} else {
		s.Touch(tx)
	}
	return streambed.WriteResult{Latest: s.Head.Latest(), Closed: s.Head.Closed, Repeat: !due && req.Producer != "", Next: p.Writes}, nil
}

// admitWrite returns the request's producer, and whether there is anything to do.
func (s *Stream) admitWrite(view View, req *streambed.WriteRequest) (p *producer, due bool, err error) {
	h := &s.Head
	if p, err = s.producer(view, req.Producer); err != nil {
		return nil, false, err
	}
	next := int64(0)
	if req.Attempt == p.Attempt {
		next = p.Writes
	}
	switch {
	case h.Name.Owner != streambed.OwnerNone && h.Name.Channel == "":
		err = fmt.Errorf("%w: the stream of %s takes appends; only a standalone stream takes writes", streambed.ErrInvalid, h.Name)
	case req.Attempt < p.Attempt:
		err = &streambed.StaleAttemptError{Producer: req.Producer, Attempt: req.Attempt, Newest: p.Attempt}
	case req.Number < next, h.Closed != "" && len(req.Entries) == 0 && req.Producer == "":
		return p, false, nil
	case p.Ended != "":
		err = p.refuseEnded(req.Producer)
	case h.Closed != "" && (h.Name.Channel == "" || req.Close != ""):
		err = h.refuseClosed()
	case req.Number > next:
		err = &streambed.SequenceError{Producer: req.Producer, Sequence: req.Number, Next: next}
	case req.Version != "" && req.Version <= h.Version:
		err = &streambed.VersionError{Version: req.Version, Current: h.Version}
	case req.Close != "":
		err = h.settled()
	}
	return p, err == nil, err
}

func (s *Stream) write(tx *Tx, req *streambed.WriteRequest, p *producer) {
	h := &s.Head
	if req.Producer != "" {
		s.begin(req.Producer, p, req.Attempt, h.End)
		p.Writes++
	}
	if len(req.Entries) > 0 {
		attempt, sequence := req.Attempt, p.Next
		if req.Producer == "" {
			attempt, sequence = 1, h.End
		}
		records, bodyBytes := h.addRecords(tx, req.Entries, req.Producer, attempt, sequence)
		s.wrote(p, records, bodyBytes, 0)
	}
	if req.Version != "" {
		h.Version = req.Version
	}
	if req.Close != "" {
		h.close(tx, req.Close)
	}
	// Segments hold no write's number, version or close, so Load could not recover those.
	s.checkpoint(tx, req.Producer != "" || req.Version != "" || req.Close != "")
}
