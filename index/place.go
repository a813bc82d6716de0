package index

import (
	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A placer resolves the starts of one run's readers, for a look or for a promotion.
type placer struct {
	head *Head
	view View
	// stored are the places that a promotion has given, by reader.
	stored map[int]*protocol.Place
	// carried is read when a reader first needs it.
	carried cursors
}

func (h *Head) newPlacer(view View, run string) *placer {
	return &placer{head: h, view: view, stored: h.storedPlaces(run)}
}

// place returns a reader's stored place, or else resolves its start as if the stream went on with the entries in more.
func (p *placer) place(reader *protocol.RunReader, more []streambed.Entry) (place protocol.Place, err error) {
	if stored := p.stored[reader.ID]; stored != nil {
		return *stored, nil
	}
	h, start, topics := p.head, reader.Start, newFilter(reader.Topics)
	carried := start.Origin == streambed.FromCarried && topics != nil
	if carried {
		if p.carried == nil {
			if p.carried, err = h.carried(p.view); err != nil {
				return place, err
			}
		}
		start = streambed.After(p.carried[reader.Topics[0]])
	}
	epochs := h.epochs(p.view)
	if place, err = h.place(&epochs, start, topics, more); err != nil {
		return place, err
	}
	place.Reader = reader.ID
	switch resumes := carried || reader.Resumes; {
	case !resumes || topics == nil || start.Origin != streambed.FromCursor || place.From.Stream != h.ID || place.RolledBack:
		return place, nil
	case place.From.Offset < h.Base:
		place.From, err = h.resumeAtBase(p.view, place.From, topics)
	case carried:
		place.From, err = h.passOthers(p.view, place.From, topics)
	}
	if err != nil {
		return place, err
	}
	return epochs.locate(place)
}

// resumeAtBase moves a cursor that is below the base up to it, unless that could pass a record of the topics.
func (h *Head) resumeAtBase(view View, from streambed.Cursor, topics filter) (streambed.Cursor, error) {
	// Segments come first: if a reclaim takes some meanwhile, it has noted their topics by the time those are read.
	next, err := h.nextOf(view, topics, from.Offset, h.Base)
	if err != nil || next < h.Base {
		return from, err
	}
	for _, topic := range topics {
		end, err := h.reclaimedEnd(view, topic)
		if err != nil || end > from.Offset {
			return from, err
		}
	}
	return h.at(h.Base), nil
}

// passOthers moves a cursor up to the next notice or record of the topics. Otherwise
// each run that resumes a quiet topic would scan and pin all that followed its last record.
func (h *Head) passOthers(view View, from streambed.Cursor, topics filter) (streambed.Cursor, error) {
	notices, err := h.notices(view, from, 1)
	if err != nil {
		return from, err
	}
	limit := h.End
	if len(notices) > 0 {
		limit = notices[0].Offset
	}
	next, err := h.nextOf(view, topics, from.Offset, limit)
	if err != nil || next <= from.Offset {
		return from, err
	}
	return h.at(next), nil
}
