package fuzz

import (
	"bytes"
	"math"
	"slices"

	"github.com/streambed/streambed"
)

// A model is the naive twin of one stream. It keeps every record and notice for
// ever in one slice, with no segments, checkpoints or keys, and searches from the start.
type model struct {
	id  streambed.StreamID
	log []streambed.Record
	// epoch is that of what is added next.
	epoch     streambed.Epoch
	base, end int64
	closed    streambed.Outcome
	policy    streambed.Policy
	// written is, by producer, the records of its newest attempt.
	written map[string][]streambed.Record
	// begun is, by producer, an attempt that has no record yet.
	begun map[string]int64
	work  map[string]*modelWork

	modelChain
}

func newModel(id streambed.StreamID, policy streambed.Policy) *model {
	return &model{
		id: id, policy: policy, written: map[string][]streambed.Record{}, begun: map[string]int64{}, work: map[string]*modelWork{},
		modelChain: modelChain{runs: map[string]*modelRun{}},
	}
}

func (m *model) at(offset int64) streambed.Cursor {
	return m.label(streambed.Cursor{Stream: m.id, Offset: offset})
}

func (m *model) latest() streambed.Cursor {
	if len(m.log) == 0 {
		return streambed.Cursor{Stream: m.id, Epoch: streambed.FirstEpoch}
	}
	return m.log[len(m.log)-1].Cursor(m.id)
}

func (m *model) notice(producer string, attempt, from int64) {
	m.log = append(m.log, streambed.Record{
		Entry:  streambed.Entry{Kind: streambed.Superseded},
		Offset: m.end, From: from, Producer: producer, Attempt: attempt, Sequence: m.latest().Notices, Epoch: m.epoch,
	})
}

func (m *model) add(producer string, attempt int64, entries []streambed.Entry) {
	for _, entry := range entries {
		r := streambed.Record{Entry: entry, Offset: m.end, Producer: producer, Attempt: attempt, Sequence: int64(len(m.written[producer])), Epoch: m.epoch}
		m.log, m.written[producer], m.end = append(m.log, r), append(m.written[producer], r), m.end+1
		w := m.workOf(producer)
		w.standing, w.wrote = append(w.standing, r.Offset), true
	}
}

func (m *model) applyPolicy() {
	if m.policy.MaxRecords == 0 && m.policy.MaxBytes == 0 {
		return
	}
	var records, size int64
	for _, r := range slices.Backward(m.log) {
		if r.Kind.IsNotice() {
			continue
		}
		records, size = records+1, size+int64(len(r.Body))
		if (m.policy.MaxRecords > 0 && records > m.policy.MaxRecords) || (m.policy.MaxBytes > 0 && size > m.policy.MaxBytes) {
			m.base = max(m.base, r.Offset+1)
			return
		}
	}
}

func (m *model) producer(name string) streambed.ProducerInfo {
	written := m.written[name]
	if len(written) == 0 {
		return streambed.ProducerInfo{Attempt: m.begun[name], Ended: m.workOf(name).ended}
	}
	return streambed.ProducerInfo{Attempt: written[0].Attempt, Next: int64(len(written)), Ended: m.workOf(name).ended}
}

func modelSameEntry(a, b *streambed.Entry) bool {
	return a.Kind == b.Kind && a.Topic == b.Topic && a.Metadata == b.Metadata && bytes.Equal(a.Body, b.Body)
}

// append returns the offset of the request's last record.
func (m *model) append(req streambed.AppendRequest) (last int64, err error) {
	newest, written := m.producer(req.Producer).Attempt, m.written[req.Producer]
	if req.Attempt != newest {
		written = nil
	}
	switch next := int64(len(written)); {
	case req.Attempt < 1 || req.Sequence < 0 || req.Sequence > math.MaxInt64-streambed.MaxBatchRecords:
		return 0, streambed.ErrInvalid
	case m.isLost(req.After):
		return 0, streambed.ErrRolledBack
	case req.Attempt < newest:
		return 0, &streambed.StaleAttemptError{Producer: req.Producer, Attempt: req.Attempt, Newest: newest}
	case req.Sequence > next:
		return 0, &streambed.SequenceError{Producer: req.Producer, Sequence: req.Sequence, Next: next}
	}
	fresh := req.Entries
	for _, r := range written[req.Sequence:] {
		if r.Offset >= m.base && !modelSameEntry(&r.Entry, &fresh[0]) {
			return 0, &streambed.ConflictError{Producer: r.Producer, Attempt: r.Attempt, Sequence: r.Sequence, Offset: r.Offset}
		}
		if fresh = fresh[1:]; len(fresh) == 0 {
			return r.Offset, nil
		}
	}
	if ended := m.workOf(req.Producer).ended; ended != "" && (len(fresh) > 0 || req.Attempt > newest) {
		return 0, &streambed.AbortedError{Producer: req.Producer, Outcome: ended}
	}
	if m.closed != "" && (len(fresh) > 0 || req.Attempt > newest) {
		return 0, streambed.ErrStreamClosed
	}
	if req.Attempt > newest {
		m.newAttempt(req.Producer, req.Attempt, 0, 0)
	}
	m.add(req.Producer, req.Attempt, fresh)
	m.applyPolicy()
	return m.end - 1, nil
}

func (m *model) truncate(upTo int64) error {
	if upTo > m.end {
		return &streambed.BeyondEndError{Offset: upTo, End: m.end}
	}
	m.base = max(m.base, upTo)
	return nil
}

func modelPasses(r *streambed.Record, topics []string) bool {
	return len(topics) == 0 || r.Kind.IsNotice() || slices.Contains(topics, r.Topic)
}

// resolve returns the cursor that a start stands for, which need not be one that can be read.
func (m *model) resolve(start streambed.Start, topics []string) streambed.Cursor {
	switch {
	case start.Origin == streambed.FromCursor:
		return m.complete(start.Cursor)
	case start.Origin == streambed.FromOffset:
		return m.complete(streambed.Cursor{Stream: m.id, Offset: start.N})
	case start.Origin == streambed.FromEnd && start.N == 0:
		return m.latest()
	case start.Origin == streambed.FromEnd:
		for _, r := range slices.Backward(m.log) {
			if r.Offset >= m.base && !r.Kind.IsNotice() && modelPasses(&r, topics) {
				if start.N--; start.N == 0 {
					return m.at(r.Offset)
				}
			}
		}
	}
	return m.at(m.base)
}

// complete gives an epoch to a cursor that was made by hand, if the stream has such a place.
func (m *model) complete(c streambed.Cursor) streambed.Cursor {
	if c.Epoch != 0 || c.Stream != m.id || c.Offset > m.end {
		return c
	}
	return m.label(c)
}

// refusal says why a read cannot go on from a cursor, if it cannot.
func (m *model) refusal(from streambed.Cursor) error {
	switch {
	case from.Stream != m.id:
		return streambed.ErrForeignCursor
	case from.Offset < m.base:
		return &streambed.TruncatedError{Offset: from.Offset, Base: m.base}
	case from.Offset > m.end:
		return &streambed.BeyondEndError{Offset: from.Offset, End: m.end}
	}
	return nil
}

// between returns what a filter passes after one cursor and up to another.
func (m *model) between(from, to streambed.Cursor, topics []string) (records []*streambed.Record) {
	for i := range m.log {
		r := &m.log[i]
		if at := r.Cursor(m.id); at.Compare(from) > 0 && at.Compare(to) <= 0 && modelPasses(r, topics) {
			records = append(records, r)
		}
	}
	return records
}
