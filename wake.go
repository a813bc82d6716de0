package streambed

import (
	"cmp"
	"fmt"
)

// A Watch is a run's whole statement of what it reads. It is a statement, not a
// change, so a run can repeat it after a replay or a reset.
type Watch struct {
	// Readers are the run's open readers. None ends the watch.
	Readers []RunReader `json:"readers,omitempty"`
	// Acked is the highest wake number that the run has handled, and Seen the furthest position shown.
	Acked int64  `json:"acked,omitempty"`
	Seen  Cursor `json:"seen,omitzero"`
	// Floor is the lowest offset that the run's readers, open or closed, have been
	// placed at; Seen.Offset if none. The run pins from there up to all it is shown.
	Floor int64 `json:"floor,omitempty"`
	// Lineage is the run's original run id, which a reset keeps. Its wakes repeat it.
	Lineage string `json:"lineage,omitempty"`
	// WakeAtBase, if not 0, asks for a wake once the base has reached it.
	WakeAtBase int64 `json:"wakeAtBase,omitempty"`
}

// A RunReader is one reader in workflow code, as the store knows it.
type RunReader struct {
	// ID numbers the reader within its run.
	ID int `json:"id"`
	// Topics are those that wake the run. Empty means all.
	Topics []string `json:"topics,omitempty"`
	// Start is resolved once, when the first task that names the reader is
	// promoted, as the stream stood after the first Published entries of that task.
	Start     Start `json:"start,omitzero"`
	Published int   `json:"published,omitempty"`
	// Placed says that a wake has told the run where the reader starts.
	Placed bool `json:"placed,omitempty"`
	// Announce asks for that wake at once, even with nothing to read.
	Announce bool `json:"announce,omitempty"`
}

func (w *Watch) validate(entries int) error {
	if w == nil {
		return nil
	}
	if least := min(w.Acked, w.Floor, w.Seen.Offset, w.Seen.Notices); least < 0 {
		return fmt.Errorf("%w: a watch cannot have the negative offset or count %d", ErrInvalid, least)
	}
	for _, reader := range w.Readers {
		if reader.Published < 0 || reader.Published > entries {
			return fmt.Errorf("%w: reader %d opens after entry %d of %d", ErrInvalid, reader.ID, reader.Published, entries)
		}
		if err := cmp.Or(reader.Start.Validate(), validateTopics(reader.Topics)); err != nil {
			return err
		}
	}
	return nil
}

// A WakeRequest asks for the next wake of a run.
type WakeRequest struct {
	Stream StreamID
	Run    string
	// After is the number of the last wake that the caller sent.
	After int64
	// Now asks, without waiting for anything, for a wake that shows the run all
	// there is for it. The answer is the zero Wake if it has acknowledged that already.
	Now bool
}

// A Wake tells a run where its stream stands. In History it is the record of what the run saw.
type Wake struct {
	// Number counts a run's wakes from 1.
	Number int64 `json:"n"`
	// At is the stream's latest cursor, Base its base, and Digest its digest at At.Offset.
	At     Cursor `json:"at"`
	Base   int64  `json:"base,omitempty"`
	Digest uint64 `json:"digest,string"`
	// Places are the starts of the readers that are not yet Placed.
	Places []Place `json:"places,omitempty"`
	// Lineage tells a reset run which of the wakes that the server copies to it were for other runs of its chain.
	Lineage string `json:"lineage,omitempty"`
	// Lost is what a reset run's readers had yet to pass, and was reclaimed while no run pinned it.
	Lost Range `json:"lost,omitzero"`
}

// A Range is the offsets from From up to, and not including, To.
type Range struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// A Place is where one reader starts.
type Place struct {
	Reader int `json:"reader"`
	// From is the reader's resolved start. A cursor that the reader gave is passed on unchecked.
	From Cursor `json:"from"`
	// Base and End are the stream's when From was resolved. Nothing below that Base is pinned for the reader.
	Base int64 `json:"base,omitempty"`
	End  int64 `json:"end,omitempty"`
}

// Err says why no reader of the given stream can start here, if so.
func (p Place) Err(stream StreamID) error {
	switch {
	case p.From.Stream != stream:
		return fmt.Errorf("%w: it is of stream %s, not %s", ErrForeignCursor, p.From.Stream, stream)
	case p.From.Offset < p.Base:
		return &TruncatedError{Offset: p.From.Offset, Base: p.Base}
	case p.From.Offset > p.End:
		return &BeyondEndError{Offset: p.From.Offset, End: p.End}
	}
	return nil
}

// Floor returns the lowest offset that a reader placed here can read, if it can read at all.
func (p Place) Floor(stream StreamID, skip bool) (offset int64, reads bool) {
	if skip {
		p.From.Offset = max(p.From.Offset, p.Base)
	}
	return p.From.Offset, p.Err(stream) == nil
}
