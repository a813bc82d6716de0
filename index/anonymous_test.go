package index

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/anonymous"
)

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
	keys, size := c.kept(tagProducer)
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
