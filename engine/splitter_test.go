package engine

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

func (r *rig) putNoise(bytes int64) {
	r.t.Helper()
	// Appends that are too small to go to a file.
	random, body := rand.NewChaCha8([32]byte{}), make([]byte, maxLargeAppendBytes/2)
	for i := range bytes / int64(len(body)) {
		_, _ = random.Read(body) // It cannot fail.
		r.ok(r.put("p", 1, i, string(body)))
	}
}

func TestABusyStreamHasTablesOfItsOwn(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	r.putNoise(r.budget.memTable / 8)
	r.ok(r.flush(r.ctx))
	busy := index.Segments(r.stream)
	for i := range 20 {
		r.stream = r.create(fmt.Sprint(i))
		r.ok(r.put("p", 1, 0, "quiet"))
	}
	r.ok(r.Compact(r.ctx))

	levels, err := r.db.SSTables()
	r.ok(err)
	inside := func(key []byte) bool { return bytes.Compare(busy.Lo, key) <= 0 && bytes.Compare(key, busy.Hi) < 0 }
	own, others := 0, 0
	for _, tables := range levels {
		for _, table := range tables {
			switch first, last := table.Smallest.UserKey, table.Largest.UserKey; {
			case inside(first) && inside(last):
				own++
			case bytes.Compare(last, busy.Lo) < 0 || bytes.Compare(first, busy.Hi) >= 0:
				others++
			default:
				t.Errorf("a table from %q to %q mixes the stream's segments with other keys", first, last)
			}
		}
	}
	require.Positive(t, own)
	require.LessOrEqual(t, others, 2, "quiet streams share tables")
}

func TestAStreamStopsBeingBusy(t *testing.T) {
	c := tableSplitter{periodBytes: 100 * maxBusy, busy: map[streambed.StreamID]int64{}}
	first, second := &stream{id: streambed.StreamID{1}}, &stream{id: streambed.StreamID{2}}
	next := func() []byte {
		_, end, err := c.next(nil)
		require.NoError(t, err)
		return end
	}
	c.count(first, 99)
	require.Nil(t, next())
	c.count(first, 1)
	for range 2 {
		c.count(second, c.periodBytes)
		require.Equal(t, index.Segments(first.id).Lo, next())
	}
	c.count(second, c.periodBytes)
	require.Equal(t, index.Segments(second.id).Lo, next())
}
