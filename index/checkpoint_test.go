package index

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// appendAt adds one token at a time of day, and reports whether that took a checkpoint.
func (r *topicRig) appendAt(now time.Time) (checkpoint bool) {
	writes := r.do(func(tx *Tx) error {
		tx.Now = now
		req := streambed.AppendRequest{Producer: "p", Attempt: 1, Sequence: r.stream.Head.End, Entries: []streambed.Entry{{Body: []byte("token")}}}
		_, err := r.stream.Append(tx, &req)
		return err
	})
	return len(writes) > 1
}

func TestStreamsThatBeginTogetherCheckpointApart(t *testing.T) {
	const streams = 100
	together := map[int]int{}
	for i := range streams {
		r := newTopicRig(t)
		r.stream.Head.Name.ID = fmt.Sprint("chat-", i)
		last := 0
		for n := range 3 * checkpointAppends {
			// The first few list the stream for a merge.
			if r.appendAt(time.UnixMilli(1)) && n > minLoose {
				together[n]++
				last = n
			}
			require.LessOrEqual(t, n-max(last, minLoose), checkpointAppends)
		}
	}
	for n, count := range together {
		require.Less(t, count, streams/5, "append %d", n)
	}
}

func TestABusyStreamIsDueOnlyOnceItStops(t *testing.T) {
	r, now := newTopicRig(t), time.UnixMilli(1)
	due := func(by time.Time) bool {
		listed, err := Compactions(r, Due{}, by)
		require.NoError(t, err)
		return len(listed) > 0 && !listed[0].At.After(by)
	}
	for end := now.Add(3 * coldAfter); now.Before(end); now = now.Add(25 * time.Millisecond) {
		r.appendAt(now)
		require.False(t, due(now))
	}
	require.True(t, due(now.Add(coldAfter)))
}
