package postgres

import (
	"bytes"
	"slices"

	"github.com/streambed/streambed/index"
)

// maxPrefetchKeys bounds the keys that are prefetched: a head and a few producers.
const maxPrefetchKeys = 8

// A prefetchHint is what the last load of a stream read. The next is likely to read the same keys and, in
// the same span, a few more segments. Asking for those at once makes it one round trip, and not five.
type prefetchHint struct {
	keys [][]byte
	span index.Span
}

// A prefetchView answers from what was fetched where it can, and records the next hint.
type prefetchView struct {
	sessionView
	hint, nextHint prefetchHint
	values         [][]byte
	page           page
}

// prefetch queues the reads of a hint, in a transaction that sees the stream stand still. The view is ready after the flush.
func (v sessionView) prefetch(hint prefetchHint) *prefetchView {
	h := &prefetchView{sessionView: v, hint: hint, values: make([][]byte, len(hint.keys))}
	for i, key := range hint.keys {
		v.queueGet(key, &h.values[i])
	}
	if hint.span.Lo != nil {
		v.queueScan("up", hint.span.Lo, hint.span.Hi, &h.page)
	}
	return h
}

func (h *prefetchView) Get(key []byte) ([]byte, error) {
	if len(h.nextHint.keys) < maxPrefetchKeys {
		h.nextHint.keys = append(h.nextHint.keys, key)
	}
	if i := slices.IndexFunc(h.hint.keys, func(hinted []byte) bool { return bytes.Equal(hinted, key) }); i >= 0 {
		return h.values[i], nil
	}
	return h.sessionView.Get(key)
}

func (h *prefetchView) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	if h.nextHint.span.Lo == nil {
		h.nextHint.span = index.Span{Lo: lo, Hi: hi}
	}
	covered := h.page.budget > 0 && bytes.Compare(h.hint.span.Lo, lo) <= 0 && bytes.Compare(hi, h.hint.span.Hi) <= 0
	if !covered || order != index.Ascending {
		return h.sessionView.Scan(lo, hi, order, visit)
	}
	for _, r := range h.page.rows {
		if bytes.Compare(lo, r.key) <= 0 && bytes.Compare(r.key, hi) < 0 {
			if more, err := visit(r.key, r.value); !more || err != nil {
				return err
			}
		}
	}
	return nil
}
