package index

import (
	"bytes"

	"github.com/streambed/streambed"
)

// noteLoss says, ahead of the owner's records, that its earlier ones were in a store that is lost.
func (h *Head) noteLoss(tx *Tx) {
	h.AfterLoss = true
	h.addNotice(tx, notice{Gap: true})
}

// pastLoss turns a start in the stream that was lost into the start of this one, where the notice of the gap is.
// Nothing is known of that stream but that it was older, and ids sort by age.
func (h *Head) pastLoss(start streambed.Start) streambed.Start {
	if h.AfterLoss && start.Origin == streambed.FromCursor && bytes.Compare(start.Cursor.Stream[:], h.ID[:]) < 0 {
		return streambed.At(0)
	}
	return start
}
