package postgres

import (
	"bytes"
	"slices"

	"github.com/streambed/streambed/index"
)

// maxHabitKeys bounds the keys that are fetched on a guess: a head and a few producers.
const maxHabitKeys = 8

// A habit is what the last load of a stream read. The next is likely to read the same keys and, in
// the same span, a few more segments. Asking for those at once makes it one round trip, and not five.
type habit struct {
	keys [][]byte
	span index.Span
}

// A habitView answers from what was fetched where it can, and learns the next habit.
type habitView struct {
	sessionView
	guess, learnt habit
	values        [][]byte
	page          page
}

// prefetch queues the reads of a habit, in a transaction that sees the stream stand still. The view is ready after the flush.
func (v sessionView) prefetch(guess habit) *habitView {
	h := &habitView{sessionView: v, guess: guess, values: make([][]byte, len(guess.keys))}
	for i, key := range guess.keys {
		v.queueGet(key, &h.values[i])
	}
	if guess.span.Lo != nil {
		v.queueScan("up", guess.span.Lo, guess.span.Hi, &h.page)
	}
	return h
}

func (h *habitView) Get(key []byte) ([]byte, error) {
	if len(h.learnt.keys) < maxHabitKeys {
		h.learnt.keys = append(h.learnt.keys, key)
	}
	if i := slices.IndexFunc(h.guess.keys, func(guessed []byte) bool { return bytes.Equal(guessed, key) }); i >= 0 {
		return h.values[i], nil
	}
	return h.sessionView.Get(key)
}

func (h *habitView) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	if h.learnt.span.Lo == nil {
		h.learnt.span = index.Span{Lo: lo, Hi: hi}
	}
	whole := h.page.budget > 0 && bytes.Compare(h.guess.span.Lo, lo) <= 0 && bytes.Compare(hi, h.guess.span.Hi) <= 0
	if !whole || order != index.Ascending {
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
