package index

import (
	"maps"
	"slices"
	"time"

	"github.com/streambed/streambed"
)

// A run is one workflow run's part of the stream. It is kept in the head while it is live, and then under its own key.
type run struct {
	streambed.Run
	// Origin is where the records of its History begin: its own From, or that of the run that it was reset from.
	Origin int64 `json:"origin,omitempty"`
	// Carried is what it began with, for a run that replaces it to begin with too.
	Carried map[string]streambed.Cursor `json:"carried,omitempty"`
}

// beginRun ends the live run, if any, and makes another live.
func (h *Head) beginRun(tx *Tx, id string, replaces *streambed.Replacement) error {
	// A run that a close ended goes on if its workflow does.
	next, err := get[run](tx.View, h.ID, runKey(h.ID, id))
	if err != nil {
		return err
	}
	var old *run
	if replaces != nil {
		if old, err = h.replaced(tx, replaces); err != nil {
			return err
		}
	}
	h.endRun(tx)
	h.Generation++
	if next == nil {
		next = &run{Run: streambed.Run{ID: id, From: h.RunFrom}, Origin: h.RunFrom, Carried: h.Carried}
	}
	next.To, next.Ended = 0, time.Time{}
	if h.Live = next; old == nil {
		return nil
	}
	from := old.Origin
	if replaces.Reset {
		next.ResetFrom, next.Origin = old.ID, old.Origin
		// What was handed on may be from after the point of the reset. To be told twice does no harm.
		h.Taken = nil
		if kept, err := h.keptReceipt(tx.View, old, replaces.Kept); err != nil {
			return err
		} else if kept != nil {
			from = kept.To
		}
	}
	next.Carried, h.Carried = old.Carried, old.Carried
	h.Replaced, h.Published = h.Replaced+1, 0
	h.addNotice(tx, notice{Attempt: h.Replaced + 1, From: from})
	if h.Closed != "" {
		h.reopen(tx)
	}
	return nil
}

// replaced returns the run that is being replaced. One that promoted no task has no record yet.
func (h *Head) replaced(tx *Tx, replaces *streambed.Replacement) (*run, error) {
	if h.Live != nil && h.Live.ID == replaces.Run {
		return h.Live, nil
	}
	old, err := get[run](tx.View, h.ID, runKey(h.ID, replaces.Run))
	switch {
	case old != nil || err != nil:
		return old, err
	case replaces.Continued:
		// A run's last task is staged if there is a stream, so this one came before the stream did.
		return &run{Run: streambed.Run{ID: replaces.Run}}, nil
	}
	h.endRun(tx)
	h.Live = &run{Run: streambed.Run{ID: replaces.Run, From: h.RunFrom}, Origin: h.RunFrom, Carried: h.Carried}
	return h.Live, nil
}

// keptReceipt finds a task's receipt under the run that a reset copied it from, or under that run's own source.
func (h *Head) keptReceipt(view View, source *run, kept streambed.Task) (*receipt, error) {
	for seen := map[string]bool{}; kept.ID != "" && source != nil && !seen[source.ID]; {
		kept.Run, seen[source.ID] = source.ID, true
		done, err := h.receipt(view, &kept)
		if done != nil || err != nil || source.ResetFrom == "" {
			return done, err
		}
		if source, err = get[run](view, h.ID, runKey(h.ID, source.ResetFrom)); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// endRun ends the live run, if any, with its watch and its listening.
func (h *Head) endRun(tx *Tx) {
	h.endWatch(tx)
	h.endListening(tx)
	if h.Live == nil {
		return
	}
	ended := *h.Live
	ended.To, ended.Ended = h.End, tx.Now.UTC().Round(0)
	put(tx, runKey(h.ID, ended.ID), &ended)
	h.Live, h.RunFrom = nil, h.End
}

// carry records where a closing run's readers stopped. It reads the stream as
// stored, since the view lacks any notice that this same task has added to h.
func (h *Head) carry(tx *Tx, stored *Snapshot, effects *streambed.Effects) error {
	if len(effects.Carry) == 0 {
		return nil
	}
	carried := maps.Clone(h.Carried)
	if carried == nil {
		carried = map[string]streambed.Cursor{}
	}
	for _, stopped := range effects.Carry {
		at := stopped.At
		if w := h.Watch; at.IsZero() && w != nil {
			if i := slices.IndexFunc(w.Readers, func(r watchedReader) bool { return r.ID == stopped.Reader && r.Place != nil }); i >= 0 {
				at = w.Readers[i].Place.From
			}
		}
		if at.IsZero() {
			continue
		}
		at, err := stored.passOthers(tx.View, at, stopped.Topic)
		if err != nil {
			return err
		}
		if at == h.Latest() && len(effects.Entries) > 0 &&
			!slices.ContainsFunc(effects.Entries, func(e streambed.Entry) bool { return e.Topic == stopped.Topic }) {
			at = h.at(h.End + int64(len(effects.Entries)))
		}
		carried[stopped.Topic] = at
	}
	h.Carried = carried
	return nil
}

// passOthers moves a cursor up to the next record of its topic. Other topics wake no
// reader, so it can be far behind, and their truncation must not count as overtaking it.
func (s *Snapshot) passOthers(view View, at streambed.Cursor, topic string) (streambed.Cursor, error) {
	reader := NewReader(&streambed.ReadRequest{Start: streambed.After(at), Topics: []string{topic}, Limit: 1, Pinned: true})
	for {
		page, err := reader.Next(view, s)
		switch {
		case isRefusedRead(err):
			return at, nil // The next run's reader will be told.
		case err != nil:
			return at, err
		case len(page.Records) > 0 && page.Records[0].Offset > at.Offset:
			return s.at(page.Records[0].Offset), nil
		case len(page.Records) > 0:
			return at, nil
		case !page.More:
			return page.Next, nil
		}
		at = page.Next
	}
}

// Runs implements [streambed.OwnerStore.Runs].
func (h *Head) Runs(view View, from string, limit int) (runs []streambed.Run, err error) {
	if limit < 1 {
		return nil, nil
	}
	err = scan(view, h.ID, runKey(h.ID, from), prefixEnd(streamKey(h.ID, tagRun)), func(r *run) bool {
		// The view can be ahead of the head, and what is ahead is not durable.
		if r.To <= h.RunFrom && (h.Live == nil || h.Live.ID != r.ID) {
			runs = append(runs, r.Run)
		}
		return len(runs) < min(limit, maxListed)
	})
	return runs, err
}
