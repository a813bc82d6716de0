package index

import (
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// An Audience is the part of a [Head] that counts the stream's listeners, each of which has a key of its own.
type Audience struct {
	Listeners int `json:"listeners,omitempty"`
	Callbacks int `json:"callbacks,omitempty"`
	// Revised is the last revision given to a listener, and Enrolled counts the callbacks' comings and goings.
	Revised  int64 `json:"revised,omitempty"`
	Enrolled int64 `json:"enrolled,omitempty"`
}

// SetListener applies a request that has passed its Validate.
func (s *Stream) SetListener(tx *Tx, req *protocol.ListenerRequest) (protocol.Listener, error) {
	head, next, key := s.Head, req.Listener, listenerKey(s.Head.ID, req.Listener.ID)
	old, err := get[protocol.Listener](tx.View, head.ID, key)
	switch {
	case err != nil || (old == nil && (req.Remove || next.Revision != 0)):
		return protocol.Listener{}, err
	case req.Remove:
		tx.delete(key)
		head.countListener(tx, old, -1)
		s.save(tx, head)
		return protocol.Listener{}, nil
	case old == nil && head.Listeners >= protocol.MaxListeners:
		return protocol.Listener{}, &streambed.LimitError{What: "listeners", Size: head.Listeners + 1, Limit: protocol.MaxListeners}
	case old == nil:
		head.countListener(tx, &next, 1)
	case old.Revision != next.Revision:
		old.ID = next.ID
		return *old, nil
	default:
		next.Callback, next.Secret = old.Callback, old.Secret
	}
	head.Revised++
	next.Revision = head.Revised
	put(tx, key, &next)
	s.save(tx, head)
	return next, nil
}

func (h *Head) countListener(tx *Tx, l *protocol.Listener, by int) {
	h.Listeners += by
	if l.Callback {
		h.Callbacks += by
		h.Enrolled++
	}
	if h.Expiry.Idle > 0 {
		h.ExpiresAt = 0
		h.use(tx.Now)
	}
	switch {
	case h.Name.Owner != streambed.OwnerNone:
	case h.Listeners+h.OtherPins == 0:
		h.ReviewAt = 0
	case h.ReviewAt == 0:
		h.ReviewAt = tx.Now.UnixMilli()
	}
}

// Answers reports whether a request for the listeners need not wait.
func (a *Audience) Answers(req *protocol.ListenersRequest) bool { return req.After != a.Enrolled+1 }

// ListListeners implements [protocol.ChannelStore.Listeners], once the request need not wait.
func (h *Head) ListListeners(view View) (protocol.Listeners, error) {
	listed := protocol.Listeners{Revision: h.Enrolled + 1, All: slices.Grow([]protocol.Listener(nil), h.Listeners)}
	err := scanNamed(view, h.ID, tagListener, func(id string, l *protocol.Listener) bool {
		l.ID, l.Secret = id, nil
		listed.All = append(listed.All, *l)
		return true
	})
	return listed, err
}
