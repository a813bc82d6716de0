package storetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// carrying ends a run whose reader of topic x stopped at a cursor.
func carrying(effects protocol.Effects, at streambed.Cursor) protocol.Effects {
	effects.EndsRun, effects.Carry = true, []protocol.Carried{{Topic: "x", At: at}}
	return effects
}

// resumed returns where a reader of topic starts if run opens it from what was carried.
func (f *fixture) resumed(run, topic string, effects protocol.Effects) streambed.Cursor {
	f.t.Helper()
	effects.Watch = watching(protocol.RunReader{Topics: []string{topic}, Start: streambed.Start{Origin: streambed.FromCarried}, Announce: true})
	f.commit(task(run, 1), effects)
	wake, err := f.NextWake(f.ctx, streambed.WakeRequest{Stream: f.id, Run: run})
	f.ok(err)
	require.Len(f.t, wake.Places, 1)
	return wake.Places[0].From
}

var carryChecks = []check{
	{"AReaderResumesInALaterRun", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "y:a x:b x:c")
		f.ok(f.Truncate(f.ctx, f.id, 1))
		f.commit(task("a", 1), carrying(publish(""), f.at(2)))
		f.reopen()
		require.Equal(t, f.at(1), f.resumed("b", "y", publish("")), "with nothing carried it starts at the base")
		require.Equal(t, f.at(2), f.resumed("c", "x", publish("")))
	}},
	{"PassesOverOtherTopics", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "x:a y:b y:c x:d y:e")
		f.commit(task("a", 1), carrying(publish(""), f.at(1)))
		require.Equal(t, f.at(3), f.resumed("b", "x", publish("")))
		f.commit(task("b", 2), carrying(publish("y:f"), f.at(4)))
		require.Equal(t, f.at(6), f.resumed("c", "x", publish("")))
		f.commit(task("c", 2), carrying(publish("x:g"), f.at(6)))
		require.Equal(t, f.at(6), f.resumed("d", "x", publish("")))
	}},
	{"KeepsThePlaceOfAReaderThatWasNeverWoken", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "x:a")
		f.watch(1, protocol.RunReader{Topics: []string{"x"}, Start: streambed.End()})
		f.put("p", 1, 1, "x:b")
		f.commit(task("r", 2), carrying(publish(""), streambed.Cursor{}))
		require.Equal(t, f.at(1), f.resumed("s", "x", publish("")))
	}},
	{"ARetryBeginsWithWhatTheFailedRunDid", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "x:a x:b x:c")
		f.commit(task("a", 1), carrying(publish(""), f.at(1)))
		f.commit(task("b", 1), carrying(publish(""), f.at(2)))
		require.Equal(t, f.at(1), f.resumed("c", "x", retrying("b", "")))
	}},
	{"StopsBeforeTheNoticeOfItsOwnTask", func(t *testing.T, f *fixture) {
		f.commit(task("a", 1), publish("x:a y:b"))
		f.commit(task("b", 2), carrying(resetting("a", task("a", 1), "y:c"), f.at(1)))
		require.Equal(t, "!2", f.from(streambed.After(f.resumed("c", "x", publish(""))), "x"))
	}},
}
