package index

import "time"

// maxIdleSlack bounds how far past its idle time a stream is given, so that few of its uses need a checkpoint.
const maxIdleSlack = time.Minute

// use puts off an idle stream's expiry, and reports whether the head has changed.
func (h *Head) use(now time.Time) bool {
	idle := h.Expiry.Idle
	if idle == 0 || h.Listeners > 0 {
		return false
	}
	// Rounded up, since a stream must never go early.
	least := now.Add(idle).UnixMilli() + 1
	if least <= h.ExpiresAt {
		return false
	}
	h.ExpiresAt = least + min(idle/8, maxIdleSlack).Milliseconds()
	return true
}

// Touch implements [streambed.Store.Touch].
func (s *Stream) Touch(tx *Tx) {
	if s.Head.use(tx.Now) {
		s.save(tx, s.Head)
	}
}

// Expired reports whether the stream is due to be deleted. It is listed by [Untidy] for that time.
func (h *Head) Expired(now time.Time) bool { return h.ExpiresAt != 0 && h.ExpiresAt <= now.UnixMilli() }
