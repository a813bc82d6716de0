package index

import (
	"cmp"
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A Monitor gives a stream's [protocol.RunStatus] as the stream moves. While the
// revision stays the same, it scans each record at most once for each reader.
type Monitor struct {
	// revision is the one that the rest was worked out for.
	revision int64
	// readers stand where they have found nothing so far.
	readers []*Reader
	// found says that some reader has something. That holds until the run states its watch again.
	found bool
}

// Status returns what the live run is waiting for.
func (m *Monitor) Status(view View, s *Snapshot) (status protocol.RunStatus, err error) {
	status.Revision = s.Restated + 1
	if subs := s.listening(); subs != nil {
		status.Listening, status.Outbox = subs.Listening, subs.Outbox
		status.Listening.Channels, status.Outbox.Data = slices.Clone(subs.Listening.Channels), slices.Clone(subs.Outbox.Data)
		status.Lineage, status.Load = subs.Listening.Lineage, subs.Listening.Load
		if len(subs.Listening.Channels) > 0 {
			status.Run = subs.Run
		}
	}
	s.OtherWatch.describe(&status)
	w := s.Watch
	if w == nil {
		return status, nil
	}
	status.Run, status.Seen = w.Run, w.Seen
	// A watch whose readers are all idle has no pace.
	status.Pace = min(cmp.Or(w.Pace, status.Pace), cmp.Or(status.Pace, w.Pace))
	status.Lineage, status.Load = cmp.Or(w.Lineage, status.Lineage), max(w.Load, status.Load)
	if slices.ContainsFunc(s.Stages, isOwn) {
		return status, nil
	}
	if m.revision != status.Revision {
		*m = Monitor{revision: status.Revision}
		m.start(&s.Head)
	}
	if !m.found {
		m.found, err = m.scan(view, s)
	}
	status.Behind = m.found || (w.WakeAtBase > 0 && s.Base >= w.WakeAtBase)
	return status, err
}

// start puts a reader where each of the run's stands, but for those that are idle.
func (m *Monitor) start(h *Head) {
	for _, reader := range h.Watch.Readers {
		if reader.Idle {
			continue
		}
		from := h.Watch.Seen
		from.Stream = h.ID
		if place := reader.Place; place != nil {
			from = place.From
			m.found = m.found || reader.Announce || place.Err(h.ID) != nil
		}
		m.readers = append(m.readers, NewReader(&streambed.ReadRequest{Start: streambed.After(from), Topics: reader.Topics, Limit: 1, Pinned: true}))
	}
}

// scan reports whether some reader has a record, a notice or an error.
func (m *Monitor) scan(view View, s *Snapshot) (bool, error) {
	for _, reader := range m.readers {
		for more := true; more; {
			page, err := reader.Next(view, s)
			// A run that was reset can stand before records that are gone. It must hear of that too.
			if errors.As(err, new(*streambed.TruncatedError)) || len(page.Records) > 0 {
				return true, nil
			}
			if err != nil {
				return false, err
			}
			more = page.More
		}
	}
	return false, nil
}
