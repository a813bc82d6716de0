package index

import (
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A workID identifies a [protocol.Work] entry. Each entry is under tagWork. Two indexes keep
// scans short: an open entry has a copy under tagOpenWork, and tagRunWork lists entries by run.
type workID struct {
	producer string
	// target is zero for the stream that lists the entry.
	target streambed.StreamID
}

func (h *Head) workID(producer string, target streambed.StreamID) workID {
	if target == h.ID {
		return workID{producer: producer}
	}
	return workID{producer, target}
}

// key returns the entry's key in a list.
func (id workID) key(list []byte) []byte {
	return append(appendText(list, id.producer), id.target[:]...)
}

// work returns nil if there is no such entry.
func (h *Head) work(view View, id workID) (*protocol.Work, error) {
	return get[protocol.Work](view, h.ID, id.key(streamKey(h.ID, tagWork)))
}

// AddWork implements [protocol.WorkStore.AddWork], for an entry that has passed its Validate.
func (s *Stream) AddWork(tx *Tx, entry protocol.Work) error {
	head := s.Head
	if err := head.addWork(tx, entry); err != nil {
		return err
	}
	if head.OpenWork != s.Head.OpenWork {
		s.save(tx, head)
	}
	return nil
}

// addWork raises OpenWork if it writes anything.
func (h *Head) addWork(tx *Tx, entry protocol.Work) error {
	id := h.workID(entry.Producer, entry.Target)
	listed, err := h.work(tx.View, id)
	if err != nil {
		return err
	}
	if listed != nil {
		if listed.Open || (listed.Home == (streambed.StreamID{}) && !listed.Reads) {
			return nil
		}
		h.deleteWork(tx, listed)
	}
	entry.Target = id.target
	h.openWork(tx, &entry)
	tx.set(id.key(runWorkKey(h.ID, entry.Run)), []byte{1})
	if entry.Home == (streambed.StreamID{}) {
		entry.Event = entry.Scheduled
	}
	h.noteEvent(tx, &entry, entry.Event)
	return nil
}

// openWork marks an entry that is not open as awaiting its verdict.
func (h *Head) openWork(tx *Tx, entry *protocol.Work) {
	id := h.workID(entry.Producer, entry.Target)
	entry.Open = true
	put(tx, id.key(streamKey(h.ID, tagWork)), entry)
	put(tx, id.key(streamKey(h.ID, tagOpenWork)), entry)
	h.OpenWork++
}

// closeWork marks an open entry as having its verdict.
func (h *Head) closeWork(tx *Tx, entry *protocol.Work) {
	id := h.workID(entry.Producer, entry.Target)
	entry.Open = false
	put(tx, id.key(streamKey(h.ID, tagWork)), entry)
	h.deleteOpenCopy(tx, id)
}

func (h *Head) deleteWork(tx *Tx, entry *protocol.Work) {
	id := h.workID(entry.Producer, entry.Target)
	tx.delete(id.key(streamKey(h.ID, tagWork)))
	tx.delete(id.key(runWorkKey(h.ID, entry.Run)))
	if entry.Open {
		h.deleteOpenCopy(tx, id)
	}
}

func (h *Head) deleteOpenCopy(tx *Tx, id workID) {
	tx.delete(id.key(streamKey(h.ID, tagOpenWork)))
	h.OpenWork--
}

// ListWork implements [protocol.WorkStore.ListWork].
func (h *Head) ListWork(view View, req *protocol.WorkRequest) (entries []protocol.Work, err error) {
	tag := byte(tagOpenWork)
	if req.All {
		tag = tagWork
	} else if h.OpenWork == 0 {
		return nil, nil
	}
	span := under(streamKey(h.ID, tag))
	if req.After != nil {
		span.Lo = justAfter(h.workID(req.After.Producer, req.After.Target).key(span.Lo))
	}
	err = scan(view, h.ID, span.Lo, span.Hi, func(entry *protocol.Work) bool {
		if !req.All || entry.Scheduled >= req.Since {
			entries = append(entries, *entry)
		}
		return len(entries) < maxListed
	})
	return entries, err
}

// forgetWork deletes the entries of runs, which are sorted and distinct.
func (h *Head) forgetWork(tx *Tx, runs []string) error {
	for _, run := range runs {
		span := under(runWorkKey(h.ID, run))
		err := tx.View.Scan(span.Lo, span.Hi, Ascending, func(key, _ []byte) (bool, error) {
			tx.delete(slices.Clone(key))
			tx.delete(append(streamKey(h.ID, tagWork), key[len(span.Lo):]...))
			return true, nil
		})
		if err != nil {
			return err
		}
	}
	if h.OpenWork == 0 {
		return nil
	}
	open := under(streamKey(h.ID, tagOpenWork))
	return scan(tx.View, h.ID, open.Lo, open.Hi, func(entry *protocol.Work) bool {
		if _, forgotten := slices.BinarySearch(runs, entry.Run); forgotten {
			h.deleteOpenCopy(tx, h.workID(entry.Producer, entry.Target))
		}
		return true
	})
}
