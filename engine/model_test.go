package engine

import (
	"slices"

	"github.com/streambed/streambed"
)

// A model is the naive twin of one stream: every record and notice in one slice, searched from the start.
type model struct {
	id        streambed.StreamID
	history   []streambed.Record
	base, end int64
}

// written returns the records of a producer's newest attempt.
func (m *model) written(producer string) (attempt int64, records []streambed.Record) {
	for _, r := range m.history {
		if r.Producer != producer || r.Kind.IsNotice() {
			continue
		}
		if r.Attempt != attempt {
			attempt, records = r.Attempt, nil
		}
		records = append(records, r)
	}
	return attempt, records
}

// add appends entries that are new.
func (m *model) add(producer string, attempt int64, entries []streambed.Entry) {
	newest, records := m.written(producer)
	if newest > 0 && attempt > newest {
		m.history = append(m.history, streambed.Record{Entry: streambed.Entry{Kind: streambed.Superseded}, Offset: m.end, From: records[0].Offset, Producer: producer, Attempt: attempt})
		records = nil
	}
	for i, entry := range entries {
		m.history = append(m.history, streambed.Record{Entry: entry, Offset: m.end, Producer: producer, Attempt: attempt, Sequence: int64(len(records) + i)})
		m.end++
	}
}

func passes(r streambed.Record, topics []string) bool {
	return len(topics) == 0 || r.Kind.IsNotice() || slices.Contains(topics, r.Topic)
}

func (m *model) resolve(start streambed.Start, topics []string) streambed.Cursor {
	from := streambed.Cursor{Stream: m.id, Offset: m.base}
	switch {
	case start.Origin == streambed.FromCursor:
		from = start.Cursor
	case start.Origin == streambed.FromOffset:
		from.Offset = start.N
	case start.Origin == streambed.FromEnd && start.N == 0:
		from.Offset = m.end
	case start.Origin == streambed.FromEnd:
		for _, r := range slices.Backward(m.history) {
			if r.Offset >= m.base && !r.Kind.IsNotice() && passes(r, topics) {
				if start.N--; start.N == 0 {
					from.Offset = r.Offset
				}
			}
		}
	}
	return from
}

func (m *model) after(from streambed.Cursor, topics []string) (records []streambed.Record) {
	for _, r := range m.history {
		if r.Cursor(m.id).Compare(from) > 0 && passes(r, topics) {
			records = append(records, r)
		}
	}
	return records
}
