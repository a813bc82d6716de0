package fuzz

import (
	"bytes"
	"maps"
	"slices"
	"testing"

	"github.com/streambed/streambed/index"
)

// decodeMaxReads is far more than any sequence of operations here needs, so passing it is a hang.
const decodeMaxReads = 2000

// A decodeView is a store's keys in a map.
type decodeView struct {
	t      testing.TB
	values map[string][]byte
	reads  int
}

func (v *decodeView) count() {
	if v.reads++; v.reads > decodeMaxReads {
		v.t.Fatal("an operation reads without end")
	}
}

func (v *decodeView) Get(key []byte) ([]byte, error) {
	v.count()
	return v.values[string(key)], nil
}

func (v *decodeView) keys(lo, hi []byte) (keys []string) {
	if bytes.Compare(lo, hi) > 0 {
		v.t.Fatalf("the range from %q to %q runs backwards", lo, hi)
	}
	for key := range maps.Keys(v.values) {
		if key >= string(lo) && key < string(hi) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func (v *decodeView) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	v.count()
	keys := v.keys(lo, hi)
	if order == index.Descending {
		slices.Reverse(keys)
	}
	for _, key := range keys {
		if more, err := visit([]byte(key), v.values[key]); !more || err != nil {
			return err
		}
	}
	return nil
}

// do runs an operation, and applies its writes unless it is refused.
func (v *decodeView) do(op func(*index.Tx) error) error {
	tx := &index.Tx{View: v, Now: decodeNow}
	if err := op(tx); err != nil {
		return err
	}
	for _, w := range tx.Writes {
		switch {
		case w.Value != nil:
			v.values[string(w.Key)] = w.Value
		case w.End != nil:
			for _, key := range v.keys(w.Key, w.End) {
				delete(v.values, key)
			}
		default:
			delete(v.values, string(w.Key))
		}
	}
	return nil
}
