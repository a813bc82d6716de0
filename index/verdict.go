package index

import (
	"maps"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// Resolve implements [protocol.WorkStore.Resolve], for verdicts that have passed [protocol.ValidateVerdicts].
func (s *Stream) Resolve(tx *Tx, verdicts []protocol.Verdict) error {
	head := s.Head
	r := newResolver(s, &head, tx)
	if err := r.apply(verdicts); err != nil {
		return err
	}
	if len(r.producers)+len(r.entries) > 0 || r.endedPin {
		r.save()
	}
	return nil
}

// A resolver applies verdicts to copies of a stream's state, so that an error changes nothing.
type resolver struct {
	stream *Stream
	head   *Head
	tx     *Tx
	// producers and entries are those that have changed, which the view does not show. A deleted entry is nil.
	producers map[string]*producer
	entries   map[workID]*protocol.Work
	endedPin  bool
}

func newResolver(s *Stream, head *Head, tx *Tx) *resolver {
	return &resolver{stream: s, head: head, tx: tx, producers: map[string]*producer{}, entries: map[workID]*protocol.Work{}}
}

func (r *resolver) apply(verdicts []protocol.Verdict) error {
	for _, v := range verdicts {
		id := r.head.workID(v.Producer, v.Target)
		entry, err := r.entry(id)
		if err != nil {
			return err
		}
		if id.target == (streambed.StreamID{}) {
			if err := r.resolveHere(v, entry); err != nil {
				return err
			}
		}
		switch {
		case entry == nil, v.Keep > 0:
		case v.Void:
			r.head.deleteWork(r.tx, entry)
			r.entries[id] = nil
		case v.Undo && !entry.Open:
			r.head.openWork(r.tx, entry)
			r.entries[id] = entry
		case !v.Undo && entry.Open:
			r.head.closeWork(r.tx, entry)
			r.head.noteEvent(r.tx, entry, v.At)
			r.entries[id] = entry
		}
	}
	return nil
}

func (r *resolver) entry(id workID) (*protocol.Work, error) {
	if entry, changed := r.entries[id]; changed {
		return entry, nil
	}
	return r.head.work(r.tx.View, id)
}

// resolveHere applies a verdict whose target is this stream.
func (r *resolver) resolveHere(v protocol.Verdict, entry *protocol.Work) error {
	if v.Reader != "" {
		ended, err := r.head.endOtherPin(r.tx, v.Reader)
		r.endedPin = r.endedPin || ended
		return err
	}
	// An entry that only points elsewhere does not say that its producer writes here.
	listed := entry != nil && entry.Home == streambed.StreamID{}
	return r.resolveProducer(v, listed)
}

// resolveProducer applies a verdict to a producer that has state, or is listed and so may be about to begin.
func (r *resolver) resolveProducer(v protocol.Verdict, listed bool) (err error) {
	was := r.producers[v.Producer]
	if was == nil {
		if was, err = r.stream.producer(r.tx.View, v.Producer); err != nil {
			return err
		}
	}
	if was.Attempt == 0 && was.Ended == "" && !listed {
		return nil
	}
	p := *was
	r.head.applyVerdict(r.tx, &p, v)
	if p != *was {
		r.producers[v.Producer] = &p
	}
	return nil
}

func (h *Head) applyVerdict(tx *Tx, p *producer, v protocol.Verdict) {
	if v.Keep > 0 {
		h.keepBelow(tx, v.Producer, p, v.Keep)
		return
	}
	if v.Undo {
		if v.Void || p.Void {
			h.supersede(tx, v.Producer, p, min(p.Attempt, maxAttempt)+1, 0)
		}
		p.Ended = ""
		return
	}
	if v.Void {
		// The attempt stays as it is, so that its repeats are still recognized.
		h.takeBack(tx, v.Producer, p, min(p.Attempt, maxAttempt)+1, 0)
		p.Void, p.Ended = true, streambed.Ended
		return
	}
	if p.Ended != "" {
		return
	}
	timed := p.Started != 0 || p.Attempt == 0
	if v.Started != 0 && timed && v.Started != p.Started {
		overruled := max(p.Overruled, p.Started)
		h.supersede(tx, v.Producer, p, min(p.Attempt, maxAttempt)+1, 0)
		p.Started, p.Overruled = v.Started, overruled
	}
	p.Ended = v.Outcome
	if v.Outcome != "" && (p.hasWritten() || isSubAgentRun(v.Producer)) {
		h.addNotice(tx, notice{Producer: v.Producer, Attempt: p.Attempt, Outcome: v.Outcome})
	}
}

// save makes the copies the stream's state.
func (r *resolver) save() {
	for _, name := range slices.Sorted(maps.Keys(r.producers)) {
		p := r.producers[name]
		r.stream.remember(name, p)
		r.stream.changed(name, p)
	}
	r.stream.save(r.tx, *r.head)
}
