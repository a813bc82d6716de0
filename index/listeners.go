package index

import (
	"slices"

	"github.com/streambed/streambed"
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
func (s *Stream) SetListener(tx *Tx, req *streambed.ListenerRequest) (streambed.Listener, error) {
	head, next, key := s.Head, req.Listener, listenerKey(s.Head.ID, req.Listener.ID)
	old, err := get[streambed.Listener](tx.View, head.ID, key)
	switch {
	case err != nil || (old == nil && (req.Remove || next.Revision != 0)):
		return streambed.Listener{}, err
	case req.Remove:
		tx.delete(key)
		head.countListener(tx, old, -1)
		s.save(tx, head)
		return streambed.Listener{}, nil
	case old == nil && head.Listeners >= streambed.MaxListeners:
		return streambed.Listener{}, &streambed.LimitError{What: "listeners", Size: head.Listeners + 1, Limit: streambed.MaxListeners}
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

func (h *Head) countListener(tx *Tx, l *streambed.Listener, by int) {
	if h.Listeners += by; l.Callback {
		h.Callbacks += by
		h.Enrolled++
	}
	if h.Expiry.Idle > 0 {
		h.ExpiresAt = 0
		h.use(tx.Now)
	}
	switch {
	case h.Name.Owner != streambed.OwnerNone:
	case h.Listeners == 0:
		h.ReviewAt = 0
	case h.ReviewAt == 0:
		h.ReviewAt = tx.Now.UnixMilli()
	}
}

// Answers reports whether a request for the listeners need not wait.
func (a *Audience) Answers(req *streambed.ListenersRequest) bool { return req.After != a.Enrolled+1 }

// ListListeners implements [streambed.ChannelStore.Listeners], once the request need not wait.
func (h *Head) ListListeners(view View) (streambed.Listeners, error) {
	listed := streambed.Listeners{Revision: h.Enrolled + 1, All: slices.Grow([]streambed.Listener(nil), h.Listeners)}
	err := scanNamed(view, h.ID, tagListener, func(id string, l *streambed.Listener) bool {
		l.ID, l.Secret = id, nil
		listed.All = append(listed.All, *l)
		return true
	})
	return listed, err
}
