package index

import (
	"fmt"
	"maps"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A handover says where a run's readers resume. There can be a cursor for each of thousands
// of topics, and the head is written at every task, so the cursors have a key of their own.
type handover struct {
	// CarriedBy is the run that handed the cursors on, whose id is in their key.
	CarriedBy string `json:"carriedBy,omitempty"`
	// Inline has the cursors themselves, in a value of format 1.
	Inline map[string]streambed.Cursor `json:"carried,omitempty"`
}

// cursors has, by [carriedName], where the chain's readers stopped.
type cursors map[string]streambed.Cursor

// carried returns the cursors of the head's handover. The caller must not change them.
func (h *Head) carried(view View) (cursors, error) {
	if h.CarriedBy == "" {
		return h.Inline, nil
	}
	found, err := get[cursors](view, h.ID, carriedKey(h.ID, h.CarriedBy))
	if err != nil {
		return nil, err
	}
	if found == nil {
		return nil, h.corrupt(0, 0, fmt.Errorf("the cursors that run %s handed on are missing", h.CarriedBy))
	}
	return *found, nil
}

// carry adds where a closing run's readers stopped to what it began with, and returns the next run's handover.
func (h *Head) carry(tx *Tx, run string, stopped []protocol.Carried) (handover, error) {
	if len(stopped) == 0 {
		return h.handover, nil
	}
	earlier, err := h.carried(tx.View)
	if err != nil {
		return handover{}, err
	}
	next, places := cursors{}, h.storedPlaces(run)
	maps.Copy(next, earlier)
	for _, reader := range stopped {
		if !reader.At.IsZero() {
			next[carriedName(&reader)] = reader.At
		} else if place := places[reader.Reader]; place != nil {
			next[reader.Topic] = place.From
		}
	}
	put(tx, carriedKey(h.ID, run), &next)
	return handover{CarriedBy: run}, nil
}
