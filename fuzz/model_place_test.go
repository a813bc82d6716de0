package fuzz

import (
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A modelPlace is where a run's reader starts.
type modelPlace struct {
	protocol.Place
	// overtaken, if not zero, is where it may start instead, since the store need not know what was truncated before any run read.
	overtaken streambed.Cursor
}

// noteUnread keeps unreadBelow at the base while nothing says that a run has read the stream.
func (m *model) noteUnread() {
	read := len(m.carried) > 0
	for _, run := range m.runs {
		read = read || run.watched
	}
	if !read {
		m.unreadBelow = m.base
	}
}

// placeReader resolves a reader's start. The records from stored on are those of the reader's own task.
func (m *model) placeReader(reader *protocol.RunReader, stored int64) modelPlace {
	m.noteUnread()
	start, carried := reader.Start, reader.Start.Origin == streambed.FromCarried
	if carried {
		start = streambed.After(m.carried[reader.Topics[0]])
	}
	from := m.resolve(start, reader.Topics)
	place := modelPlace{Place: protocol.Place{Reader: reader.ID, From: from, Base: m.base, End: m.end, RolledBack: m.isLost(start.Cursor)}}
	if place.RolledBack || start.Cursor.Stream != m.id || start.Origin != streambed.FromCursor || (!carried && !reader.Resumes) {
		return place
	}
	ahead := m.between(from, m.latest(), reader.Topics)
	missed := slices.ContainsFunc(ahead, func(r *streambed.Record) bool { return !r.Kind.IsNotice() && r.Offset < m.base })
	switch {
	case from.Offset < m.base && !missed:
		place.From = m.at(m.base)
		if from.Offset < m.unreadBelow {
			place.overtaken = from
		}
	case from.Offset >= m.base && carried:
		next := stored
		if len(ahead) > 0 {
			next = min(next, ahead[0].Offset)
		}
		if next > from.Offset {
			place.From = m.at(next)
		}
	}
	return place
}
