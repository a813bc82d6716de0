package index

import (
	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// BeginAttempt implements [protocol.WorkStore.BeginAttempt], for a request that has passed its Validate.
func (s *Stream) BeginAttempt(tx *Tx, req *protocol.AttemptRequest) (int64, error) {
	head := s.Head
	p, err := s.producer(tx.View, req.Producer)
	if err != nil {
		return 0, err
	}
	attempt, err := p.number(req)
	if err != nil {
		return 0, err
	}
	isNew := attempt != p.Attempt
	if isNew {
		if err := head.admitAppend(tx.View); err != nil {
			return 0, err
		}
	}
	if req.Work != nil {
		if err := head.addWork(tx, *req.Work); err != nil {
			return 0, err
		}
	}
	if isNew {
		head.supersede(tx, req.Producer, p, attempt, req.Keep)
		p.Started = req.Started
		head.use(tx.Now)
		s.changed(req.Producer, p)
	}
	if isNew || head.OpenWork != s.Head.OpenWork {
		s.save(tx, head)
	}
	return attempt, nil
}

// number returns the number of the attempt that req describes, or refuses it.
func (p *producer) number(req *protocol.AttemptRequest) (int64, error) {
	switch {
	case p.Ended != "":
		return 0, p.refuseEnded(req.Producer)
	case req.Started == 0 && req.Attempt >= p.Attempt:
		return req.Attempt, nil
	case req.Started != 0 && req.Started == p.Started:
		return p.Attempt, nil
	case req.Started > max(p.Started, p.Overruled) && p.Attempt < maxAttempt:
		return max(req.Attempt, p.Attempt+1), nil
	}
	return 0, &streambed.StaleAttemptError{Producer: req.Producer, Attempt: req.Attempt, Newest: p.Attempt}
}

func (p *producer) refuseEnded(name string) error {
	return &streambed.AbortedError{Producer: name, Outcome: p.Ended}
}

// standing returns a range that holds all the producer's records that no notice has taken back.
func (p *producer) standing() protocol.Range {
	if p.Void {
		return protocol.Range{}
	}
	stands := p.Kept
	if p.Next > 0 {
		if stands.From == stands.To {
			stands.From = p.First
		}
		stands.To = p.Anchor.Offset + p.Next - p.Anchor.Sequence
	}
	return stands
}

// takeBack supersedes the producer's records at or above keep, in the name of an attempt.
// It returns the range that still stands, and whether it wrote a notice.
func (h *Head) takeBack(tx *Tx, name string, p *producer, attempt, keep int64) (kept protocol.Range, noticed bool) {
	stands := p.standing()
	from := max(keep, stands.From)
	if from >= stands.To {
		return stands, false
	}
	h.addNotice(tx, notice{Producer: name, Attempt: attempt, From: from})
	if from == stands.From {
		return protocol.Range{}, true
	}
	return protocol.Range{From: stands.From, To: from}, true
}

// supersede begins a newer attempt, which keeps the earlier records below keep. It reports whether it wrote a notice.
func (h *Head) supersede(tx *Tx, name string, p *producer, attempt, keep int64) bool {
	kept, noticed := h.takeBack(tx, name, p, attempt, keep)
	p.restart(attempt, h.End)
	p.Kept = kept
	return noticed
}

// keepBelow supersedes the producer's records at or above keep, if any stand. One that has ended stays so.
func (h *Head) keepBelow(tx *Tx, name string, p *producer, keep int64) {
	if p.standing().To <= keep {
		return
	}
	ended := p.Ended
	h.supersede(tx, name, p, min(p.Attempt, maxAttempt)+1, keep)
	p.Ended = ended
}
