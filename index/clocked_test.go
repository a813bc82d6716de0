package index

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// A clocked stream is in memory, and its time moves only when a test moves it.
type clocked struct {
	*Stream
	t    *testing.T
	now  time.Time
	keys []Write
}

func newClocked(t *testing.T) *clocked {
	c := &clocked{t: t, now: time.Unix(1e9, 0)}
	require.NoError(t, c.do(func(tx *Tx) error {
		c.Stream = Create(tx, streambed.StreamID{1}, streambed.Name{ID: "s"}, streambed.CreateOptions{Policy: streambed.Policy{MaxRecords: 1}})
		return nil
	}))
	return c
}

func (c *clocked) find(key []byte) (int, bool) {
	return slices.BinarySearchFunc(c.keys, key, func(w Write, key []byte) int { return bytes.Compare(w.Key, key) })
}

func (c *clocked) span(lo, hi []byte) (from, to int) {
	from, _ = c.find(lo)
	to, _ = c.find(hi)
	return from, max(from, to)
}

func (c *clocked) Get(key []byte) ([]byte, error) {
	if i, ok := c.find(key); ok {
		return c.keys[i].Value, nil
	}
	return nil, nil
}

func (c *clocked) Scan(lo, hi []byte, order Order, visit func(key, value []byte) (bool, error)) error {
	from, to := c.span(lo, hi)
	each := slices.All(c.keys[from:to])
	if order == Descending {
		each = slices.Backward(c.keys[from:to])
	}
	for _, w := range each {
		if more, err := visit(w.Key, w.Value); !more || err != nil {
			return err
		}
	}
	return nil
}

func (c *clocked) do(op func(*Tx) error) error {
	tx := &Tx{View: c, Now: c.now}
	if err := op(tx); err != nil {
		return err
	}
	for _, w := range tx.Writes {
		if w.End == nil {
			w.End = justAfter(w.Key)
		}
		from, to := c.span(w.Key, w.End)
		c.keys = slices.Delete(c.keys, from, to)
		if w.Value != nil {
			c.keys = slices.Insert(c.keys, from, w)
		}
	}
	return nil
}

// pass lets time pass, and does the work that is then listed as due.
func (c *clocked) pass(d time.Duration) {
	c.now = c.now.Add(d)
	for c.Head.CompactAt != 0 && c.Head.CompactAt <= c.now.UnixMilli() {
		require.NoError(c.t, c.do(c.ForgetProducers))
		plan, err := c.Head.PlanCompaction(c, c.now)
		require.NoError(c.t, err)
		require.NoError(c.t, c.do(func(tx *Tx) error { c.Compact(tx, plan); return nil }))
	}
}

// kept counts the stream's keys with a tag, and their bytes with their values'.
func (c *clocked) kept(tag byte) (keys, size int) {
	span := under(streamKey(c.Head.ID, tag))
	from, to := c.span(span.Lo, span.Hi)
	for _, w := range c.keys[from:to] {
		size += len(w.Key) + len(w.Value)
	}
	return to - from, size
}
