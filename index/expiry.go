package index

import (
	"time"

	"github.com/streambed/streambed"
)

// maxIdleSlack bounds how far past its idle time a stream is given, so that few of its uses need a checkpoint.
const maxIdleSlack = time.Minute

// expiry returns what holds of the stream's expiry, and when it is due, if ever.
// That of an owned stream lapses once there is an owner or a record to lose.
func (h *Head) expiry() (_ streambed.Expiry, due int64) {
	if h.Name.Owner != streambed.OwnerNone && (h.Name.Run != "" || h.End > 0) {
		return streambed.Expiry{}, 0
	}
	return h.Expiry, h.ExpiresAt
}

// use puts off an idle stream's expiry, and reports whether the head has changed.
func (h *Head) use(now time.Time) bool {
	expiry, _ := h.expiry()
	idle := expiry.Idle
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
	s.noteUse(tx)
	if s.Head.use(tx.Now) {
		s.save(tx, s.Head)
	}
}

// Expired reports whether the stream is due to be deleted. It is listed by [Compactions] for that time.
func (h *Head) Expired(now time.Time) bool {
	due := h.deletionDue()
	return due != 0 && due <= now.UnixMilli()
}

// deletionDue returns when the stream is to be deleted, if ever. Its expiry waits for the Histories that have read it.
func (h *Head) deletionDue() int64 {
	if h.OtherPins > 0 {
		return 0
	}
	_, due := h.expiry()
	return due
}
