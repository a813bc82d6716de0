package index

import (
	"cmp"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

// Append applies a request that has passed its Validate.
func (s *Stream) Append(tx *Tx, req *streambed.AppendRequest) (streambed.Cursor, error) {
	if err := s.Head.checkCursor(tx.View, req.After, writtenByProducer); err != nil {
		return streambed.Cursor{}, err
	}
	p, err := s.producer(tx.View, req.Producer)
	if err != nil {
		return streambed.Cursor{}, err
	}
	next, err := s.Head.nextSequence(p, req)
	switch {
	case err != nil:
		return streambed.Cursor{}, err
	case req.Attempt < p.Attempt:
		return streambed.Cursor{}, &streambed.StaleAttemptError{Producer: req.Producer, Attempt: req.Attempt, Newest: p.Attempt}
	case req.Sequence > next:
		return streambed.Cursor{}, &streambed.SequenceError{Producer: req.Producer, Sequence: req.Sequence, Next: next}
	}
	repeats := min(next-req.Sequence, int64(len(req.Entries)))
	if repeats > 0 {
		end, err := s.Head.compareRepeats(tx.View, p, *req, req.Entries[:repeats])
		if err != nil {
			return streambed.Cursor{}, err
		}
		if repeats == int64(len(req.Entries)) {
			epochs := s.Head.epochs(tx.View)
			return epochs.label(s.Head.at(end))
		}
	}
	if len(req.Entries) == 0 && req.Attempt == p.Attempt {
		return s.Head.Latest(), nil
	}
	if p.Ended != "" {
		return streambed.Cursor{}, p.refuseEnded(req.Producer)
	}
	if err := s.Head.admitAppend(tx.View); err != nil {
		return streambed.Cursor{}, err
	}

	superseding := false
	if req.Attempt > p.Attempt {
		superseding = s.Head.supersede(tx, req.Producer, p, req.Attempt, 0)
	}
	if len(req.Entries) == 0 {
		s.changed(req.Producer, p)
	} else {
		records, bodyBytes := s.Head.addRecords(tx, req.Entries[repeats:], req.Producer, req.Attempt, next)
		s.wrote(p, records, bodyBytes, req.Sent)
	}
	// Load cannot recover a notice, or an attempt with no record, from segments, so those are checkpointed at once.
	s.checkpoint(tx, superseding || len(req.Entries) == 0 || isSkewed(tx, req))
	return s.Head.Latest(), nil
}

// admitAppend refuses a producer's new records and attempts while the stream takes none.
func (h *Head) admitAppend(view View) error {
	if h.Closed != "" {
		return h.refuseClosed()
	}
	return h.awaitsImport(view)
}

// checkpoint ends an append: it counts it as a use, and saves the state if that is needed or due.
func (s *Stream) checkpoint(tx *Tx, needed bool) {
	tx.AppendedBytes = len(tx.arena)
	regular := s.isCheckpointDue()
	if regular {
		s.Head.postponeCompaction()
	}
	if s.Head.use(tx.Now) || needed || tx.newEpoch || regular || s.Head.dueSooner() {
		s.save(tx, s.Head)
		// Of what that wrote, Get reads only producers, and only those that are not cached.
		tx.Saved = s.producers == nil
	}
}

func (s *Stream) isCheckpointDue() bool {
	switch {
	case s.unsavedBytes >= checkpointBytes:
		return true
	case s.unsavedAppends < checkpointAppends-checkpointSpread:
		return false
	}
	return s.unsavedAppends >= checkpointAppends-int(xxhash.Sum64String(s.Head.Name.ID)%(checkpointSpread+1))
}

// postponeCompaction lists the stream for later, if it is listed for much too soon. A busy
// stream would otherwise be visited each time that it might have gone cold, with nothing to do.
func (h *Head) postponeCompaction() {
	if due := h.compactionDue(); h.CompactAt != 0 && due-h.CompactAt >= coldAfter.Milliseconds()/2 {
		h.CompactAt = due
	}
}

// now is the time for new records, which never goes back though the clock may.
func (h *Head) now(tx *Tx) time.Time { return time.UnixMilli(max(tx.Now.UnixMilli(), h.Newest)) }

// number appends entries to records, labelled like first and counting on from it.
func number(records []streambed.Record, entries []streambed.Entry, first streambed.Record) []streambed.Record {
	before := len(records)
	records = slices.Grow(records, len(entries))[:before+len(entries)]
	for i := range entries {
		// Field by field, since building a record and then copying it takes twice as long.
		r, e := &records[before+i], &entries[i]
		r.Kind, r.Topic, r.Metadata, r.Body = e.Kind, cmp.Or(e.Topic, streambed.DefaultTopic), e.Metadata, e.Body
		r.Offset, r.From, r.Sequence = first.Offset+int64(i), first.From, first.Sequence+int64(i)
		r.Producer, r.Attempt, r.Time, r.Epoch = first.Producer, first.Attempt, first.Time, first.Epoch
	}
	return records
}

// addRecords writes entries at the end of the stream.
func (h *Head) addRecords(tx *Tx, entries []streambed.Entry, producer string, attempt, sequence int64) (records []streambed.Record, bodyBytes int) {
	h.enterEpoch(tx)
	tx.Records = number(tx.Records, entries, streambed.Record{
		Offset: h.End, Producer: producer, Attempt: attempt, Sequence: sequence, Time: h.now(tx), Epoch: h.presentEpoch(),
	})
	records = tx.Records[len(tx.Records)-len(entries):]
	for rest := records; len(rest) > 0; {
		part := rest[:segment.Fit(rest)]
		rest = rest[len(part):]
		size := bodySize(part)
		h.putSegment(tx, h.Sum, part, segment.Fast)
		h.advance(part, size)
		bodyBytes += size
	}
	return records, bodyBytes
}

func (h *Head) putSegment(tx *Tx, before segment.Sum, records []streambed.Record, how segment.Compression) {
	key := len(tx.arena)
	tx.arena = appendSegmentKey(tx.arena, h.ID, records[len(records)-1].Offset+1)
	value := len(tx.arena)
	tx.arena = segment.Append(tx.arena, h.ID, before, records, how)
	tx.set(tx.arena[key:value], tx.arena[value:])
}

// advance moves the head over one segment.
func (h *Head) advance(records []streambed.Record, bodyBytes int) {
	h.End += int64(len(records))
	h.Sum = h.Add(records)
	h.Newest = records[len(records)-1].Time.UnixMilli()
	if isLoose(len(records), bodyBytes) {
		h.Loose++
	}
	h.noteLastTopic(records)
	h.keepLast()
}

func bodySize(records []streambed.Record) (size int) {
	for i := range records {
		size += len(records[i].Body)
	}
	return size
}
