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
	// nextValues are those of the next hint's keys.
	nextValues [][]byte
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

func (h *prefetchView) Get(key []byte) (value []byte, err error) {
	if i := indexOf(h.hint.keys, key); i >= 0 {
		value = h.values[i]
	} else {
		value, err = h.sessionView.Get(key)
	}
	if len(h.nextHint.keys) < maxPrefetchKeys {
		h.nextHint.keys, h.nextValues = append(h.nextHint.keys, key), append(h.nextValues, value)
	}
	return value, err
}

// read returns the value of a key that was among the first to be asked for.
func (h *prefetchView) read(key []byte) []byte { return h.nextValues[indexOf(h.nextHint.keys, key)] }

func indexOf(keys [][]byte, key []byte) int {
	return slices.IndexFunc(keys, func(other []byte) bool { return bytes.Equal(other, key) })
}

func (h *prefetchView) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	if h.nextHint.span.Lo == nil {
		h.nextHint.span = index.Span{Lo: lo, Hi: hi}
	}
	if h.page.budget <= 0 || !covers(h.hint.span, lo, hi) || order != index.Ascending {
		return h.sessionView.Scan(lo, hi, order, visit)
	}
	return scanRows(h.page.rows, lo, hi, visit)
}

func covers(span index.Span, lo, hi []byte) bool {
	return bytes.Compare(span.Lo, lo) <= 0 && bytes.Compare(hi, span.Hi) <= 0
}

func scanRows(rows []row, lo, hi []byte, visit func(key, value []byte) (bool, error)) error {
	for _, r := range rows {
		if bytes.Compare(lo, r.key) <= 0 && bytes.Compare(r.key, hi) < 0 {
			if more, err := visit(r.key, r.value); !more || err != nil {
				return err
			}
		}
	}
	return nil
}
