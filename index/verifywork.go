package index

import (
	"github.com/streambed/streambed/protocol"
)

// work checks that a stream's work entries, their two indexes and the head's count agree.
func (v *verifier) work(h *Head) error {
	open, runKeys := map[workID]protocol.Work{}, map[string]bool{}
	span := under(streamKey(h.ID, tagWork))
	err := scan(v.view, h.ID, span.Lo, span.Hi, func(entry *protocol.Work) bool {
		id := h.workID(entry.Producer, entry.Target)
		runKeys[string(id.key(runWorkKey(h.ID, entry.Run)))] = true
		if entry.Open {
			open[id] = *entry
		}
		return true
	})
	if err != nil {
		return err
	}
	if len(open) != h.OpenWork {
		return damage("it counts %d open work entries, and has %d", h.OpenWork, len(open))
	}

	agree := true
	span = under(streamKey(h.ID, tagOpenWork))
	err = scan(v.view, h.ID, span.Lo, span.Hi, func(copied *protocol.Work) bool {
		id := h.workID(copied.Producer, copied.Target)
		agree = open[id] == *copied
		delete(open, id)
		return agree
	})
	if err != nil {
		return err
	}
	span = under(streamKey(h.ID, tagRunWork))
	err = v.view.Scan(span.Lo, span.Hi, Ascending, func(key, _ []byte) (bool, error) {
		agree = agree && runKeys[string(key)]
		delete(runKeys, string(key))
		return agree, nil
	})
	if err == nil && (!agree || len(open)+len(runKeys) > 0) {
		return damage("its work entries do not match their indexes")
	}
	return err
}
