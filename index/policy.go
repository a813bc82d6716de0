package index

import (
	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

// keepLast applies the limit on records. It needs no reading, so it goes with every append, and with Load.
func (h *Head) keepLast() {
	if h.Policy.MaxRecords > 0 {
		h.truncate(h.End - h.Policy.MaxRecords)
	}
}

// trimDue returns when the oldest record may be past the limit on bytes or age.
func (h *Head) trimDue() int64 {
	switch {
	case h.Base == h.End:
		return 0
	case h.Policy.MaxBytes > 0 && h.Bytes-h.BaseBytes > h.Policy.MaxBytes:
		return atOnce
	case h.Policy.MaxAge > 0:
		return h.Oldest + h.Policy.MaxAge.Milliseconds() + 1
	}
	return 0
}

// trim truncates up to the first record that is within those limits. It reads only what it truncates.
func (h *Head) trim(tx *Tx) error {
	expired := func(bytesBefore, millis int64) bool {
		return (h.Policy.MaxBytes > 0 && h.Bytes-bytesBefore > h.Policy.MaxBytes) ||
			(h.Policy.MaxAge > 0 && millis+h.Policy.MaxAge.Milliseconds() < tx.Now.UnixMilli())
	}
	base, bytes, oldest := h.End, h.Bytes, h.Newest
	var records []streambed.Record
	err := h.cover(tx.View, h.Base, Ascending, func(seg *segment.Segment) (_ bool, err error) {
		if seg.End <= h.End && expired(seg.Before.Bytes+int64(seg.BodyBytes), seg.Newest.UnixMilli()) {
			return true, nil
		}
		if records, err = h.decode(seg, records[:0]); err != nil {
			return false, err
		}
		before := seg.Before.Bytes
		for _, r := range within(records, 0, h.End) {
			if r.Offset >= h.Base && !expired(before, r.Time.UnixMilli()) {
				base, bytes, oldest = r.Offset, before, r.Time.UnixMilli()
				return false, nil
			}
			before += int64(len(r.Body))
		}
		return true, nil
	})
	if err == nil {
		h.truncate(base)
		h.BaseBytes, h.Oldest = bytes, oldest
	}
	return err
}
