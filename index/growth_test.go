package index

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// chain adds runs, each of which has one activity write to a topic, reads that and hands on its cursor. It returns their ids.
func (c *clocked) chain(runs int, topic func(run int) string) (ids []string) {
	for i := range runs {
		run := fmt.Sprintf("%036d", i)
		activity := run + "/5/1700000000000000"
		task := streambed.Task{ID: fmt.Sprint("task", i), Run: run, Started: 3}
		for _, op := range []func(*Tx) error{
			func(tx *Tx) error {
				work := protocol.Work{Producer: activity, Workflow: "chat", Run: run, Scheduled: c.now.UnixMicro()}
				_, err := c.BeginAttempt(tx, &protocol.AttemptRequest{Producer: activity, Attempt: 1, Started: c.now.UnixMicro(), Work: &work})
				return err
			},
			func(tx *Tx) error {
				_, err := c.Append(tx, &streambed.AppendRequest{Producer: activity, Attempt: 1, Entries: []streambed.Entry{{Topic: topic(i)}}})
				return err
			},
			func(tx *Tx) error {
				at := c.Head.Latest()
				return c.Stage(tx, task, protocol.Effects{
					Verdicts: []protocol.Verdict{{Producer: activity}}, Watch: &protocol.Watch{Seen: at, Floor: at.Offset - 1},
					Carry: []protocol.Carried{{Topic: topic(i), At: at}}, EndsRun: true,
				})
			},
			func(tx *Tx) error {
				_, err := c.Promote(tx, task)
				return err
			},
		} {
			require.NoError(c.t, c.do(op))
		}
		ids = append(ids, run)
	}
	return ids
}

// census returns how many keys the stream has, by tag.
func (c *clocked) census(when string) map[string]int {
	counts := map[string]int{}
	for tag := byte('a'); tag <= 'z'; tag++ {
		if keys, size := c.kept(tag); keys > 0 {
			counts[string(tag)] = keys
			c.t.Logf("%s: %d keys under %c, of %d bytes", when, keys, tag, size)
		}
	}
	return counts
}

func TestAForgottenRunLeavesOnlyItsTopics(t *testing.T) {
	const runs = 200
	for _, topics := range []int{1, runs} {
		t.Run(fmt.Sprint(topics, " topics"), func(t *testing.T) {
			c := newClocked(t)
			ids := c.chain(runs, func(run int) string { return fmt.Sprintf("topic %04d", run%topics) })
			require.Equal(t, runs, c.census("retained")[string(tagProducer)])

			require.NoError(t, c.do(func(tx *Tx) error { return c.Review(tx, protocol.Review{Forget: ids}) }))
			require.NoError(t, c.do(func(tx *Tx) error { return c.Truncate(tx, c.Head.End) }))
			c.pass(time.Minute)
			left := c.census("forgotten")
			require.Equal(t, topics, left[string(tagTopic)])
			delete(left, string(tagTopic))
			for tag, keys := range left {
				require.Equal(t, 1, keys, "keys under %s", tag)
			}
		})
	}
}
