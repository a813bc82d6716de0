package move

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/streambed/streambed/index"
)

// A chunk of keys ends at either of these.
const chunkBytes, chunkKeys = 4 << 20, 8192

// These bound every key, since each starts with a letter. Pebble's checked builds refuse an empty bound.
var firstKey, lastKey = []byte{0}, []byte{0xff}

// A chunk is all the values in some span of keys, which ends before end.
type chunk struct {
	values map[string][]byte
	end    []byte
}

// chunk reads from lo on, as far towards hi as one chunk goes.
func (s Side) chunk(ctx context.Context, lo, hi []byte) (c chunk, _ error) {
	c, size := chunk{map[string][]byte{}, hi}, 0
	err := s.View(ctx, func(view index.View) error {
		return view.Scan(lo, hi, index.Ascending, func(key, value []byte) (bool, error) {
			if size >= chunkBytes || len(c.values) == chunkKeys {
				c.end = bytes.Clone(key)
				return false, nil
			}
			c.values[string(key)], size = append([]byte{}, value...), size+len(key)+len(value)
			return true, nil
		})
	})
	delete(c.values, string(index.MoveKey()))
	return c, err
}

// compare gives mend the writes that would make the target the same as the source, a chunk at a time.
func (m *Move) compare(ctx context.Context, mend func(context.Context, []index.Write) error) error {
	m.Bytes.Store(0)
	for lo := firstKey; !bytes.Equal(lo, lastKey); {
		want, err := m.From.chunk(ctx, lo, lastKey)
		if err != nil {
			return err
		}
		have, err := m.To.chunk(ctx, lo, want.end)
		if err != nil {
			return err
		}
		if writes := m.differences(want, have); len(writes) > 0 {
			if err := mend(ctx, writes); err != nil {
				return err
			}
		}
		lo = have.end
	}
	return nil
}

// differences covers the span of have, which may be the shorter.
func (m *Move) differences(want, have chunk) (writes []index.Write) {
	for _, key := range slices.Sorted(maps.Keys(want.values)) {
		if key >= string(have.end) {
			break
		}
		value := want.values[key]
		if old, ok := have.values[key]; !ok || !bytes.Equal(old, value) {
			writes = append(writes, index.Write{Key: []byte(key), Value: value})
		}
		delete(have.values, key)
		m.Bytes.Add(int64(len(key) + len(value)))
	}
	for key := range have.values {
		writes = append(writes, index.Write{Key: []byte(key)})
	}
	return writes
}
