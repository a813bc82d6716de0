package index

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/anonymous"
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

func (c *clocked) append(req *streambed.AppendRequest) error {
	return c.do(func(tx *Tx) error {
		_, err := c.Append(tx, req)
		return err
	})
}

// once has a new anonymous producer, whose clock is ahead by skew, append.
func (c *clocked) once(skew time.Duration) *streambed.AppendRequest {
	sent := c.now.Add(skew).UnixMilli()
	req := &streambed.AppendRequest{Producer: anonymous.NewID(sent), Attempt: 1, Sent: sent, Entries: []streambed.Entry{{Body: []byte("x")}}}
	require.NoError(c.t, c.append(req))
	return req
}

func (c *clocked) producerKeys() (keys, size int) {
	span := under(streamKey(c.Head.ID, tagProducer))
	from, to := c.span(span.Lo, span.Hi)
	for _, w := range c.keys[from:to] {
		size += len(w.Key) + len(w.Value)
	}
	return to - from, size
}

func TestAnonymousProducersAreBounded(t *testing.T) {
	c := newClocked(t)
	most := 0
	for range 10_000 {
		c.once(0)
		c.pass(time.Second)
		most = max(most, int(c.Head.AnonymousCount))
	}
	require.LessOrEqual(t, most, 15*60+1, "those of the last 15 minutes")
	for range 2 * maxForgotten {
		c.once(0)
	}
	c.pass(15 * time.Minute)
	keys, size := c.producerKeys()
	t.Logf("at most %d producers at one a second; %d keys of %d bytes after a burst", most, keys, size)
	require.Equal(t, keptAnonymous, keys)
	require.Zero(t, c.Head.CompactAt, "no work is left")
}

// A retry is a repeat for ten minutes and never lands again, whatever the producer's clock and though the store crashes.
func TestAForgottenProducersRetryNeverLands(t *testing.T) {
	for _, skew := range []time.Duration{0, maxSkew, maxSkew + time.Second, time.Hour} {
		for _, crashes := range []bool{false, true} {
			c := newClocked(t)
			req := c.once(0)
			// This second append has nothing else to cause a checkpoint.
			c.now = c.now.Add(time.Second)
			req.Sequence, req.Sent = 1, c.now.Add(skew).UnixMilli()
			require.NoError(t, c.append(req))
			if crashes {
				var err error
				c.Stream, err = Load(c, c.Head.ID)
				require.NoError(t, err)
			}
			for range keptAnonymous {
				c.once(2 * time.Hour)
			}
			c.pass(anonymousIdle)
			require.NoError(t, c.append(req))
			c.pass(time.Hour + forgetEvery)
			require.ErrorIs(t, c.append(req), streambed.ErrProducerForgotten, "%v ahead", skew)
			require.EqualValues(t, 2+keptAnonymous, c.Head.End)
		}
	}
}
