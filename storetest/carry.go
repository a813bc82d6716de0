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

// resumed returns where a reader of topic starts if run opens it from what was carried. A look and a promotion must agree.
func (f *fixture) resumed(run, topic string) streambed.Cursor {
	f.t.Helper()
	reader := protocol.RunReader{Topics: []string{topic}, Start: streambed.Start{Origin: streambed.FromCarried}}
	places := f.lookFor(protocol.LookRequest{Run: run, Readers: []protocol.RunReader{reader}}).Places
	f.commit(task(run, 1), protocol.Effects{Watch: watching(reader)})
	require.Equal(f.t, places, f.lookFor(protocol.LookRequest{Run: run, Readers: []protocol.RunReader{promoted}}).Places)
	require.Len(f.t, places, 1)
	return places[0].From
}

var carryChecks = []check{
	{"AReaderResumesInALaterRun", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "y:a x:b x:c")
		f.ok(f.Truncate(f.ctx, f.id, 1))
		f.commit(task("a", 1), carrying(publish(""), f.at(2)))
		f.reopen()
		require.Equal(t, f.at(1), f.resumed("b", "y"), "with nothing carried it starts at the base")
		require.Equal(t, f.at(2), f.resumed("c", "x"))
	}},
	{"PassesOverOtherTopics", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "x:a y:b y:c x:d y:e")
		f.commit(task("a", 1), carrying(publish(""), f.at(1)))
		require.Equal(t, f.at(3), f.resumed("b", "x"))
		f.commit(task("b", 2), carrying(publish("y:f"), f.at(4)))
		require.Equal(t, f.at(6), f.resumed("c", "x"))
		f.commit(task("c", 2), carrying(publish("x:g"), f.at(6)))
		require.Equal(t, f.at(6), f.resumed("d", "x"))
	}},
	{"KeepsThePlaceOfAReaderThatNeverLooked", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "x:a")
		f.watch(1, protocol.RunReader{Topics: []string{"x"}, Start: streambed.End()})
		f.put("p", 1, 1, "x:b")
		f.commit(task("r", 2), carrying(publish(""), streambed.Cursor{}))
		require.Equal(t, f.at(1), f.resumed("s", "x"))
	}},
	{"ARetryBeginsWithWhatTheFailedRunDid", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "x:a x:b x:c")
		f.commit(task("a", 1), carrying(publish(""), f.at(1)))
		f.commit(task("b", 1), carrying(publish(""), f.at(2)))
		f.begin("c", retryOf("b"))
		require.Equal(t, f.at(1), f.resumed("c", "x"))
	}},
	{"OutlastsTheRunThatHandedItOn", func(t *testing.T, f *fixture) {
		f.use(workflow("w", "a"), streambed.CreateOptions{})
		f.put("p", 1, 0, "x:a x:b x:c")
		f.commit(task("a", 1), carrying(publish(""), f.at(1)))
		f.review(0, "a")
		f.commit(task("b", 1), carrying(publish(""), f.at(2)))
		f.commit(task("c", 1), protocol.Effects{EndsRun: true, Carry: []protocol.Carried{{Topic: "y", At: f.at(3)}}})
		require.Equal(t, f.at(2), f.resumed("d", "x"), "through a run that did not read it")
		f.review(0, "a", "c")
		f.begin("e", resetOf("b", streambed.Task{}))
		require.Equal(t, f.at(1), f.resumed("e", "x"))
	}},
	{"StopsBeforeANotice", func(t *testing.T, f *fixture) {
		f.commit(task("a", 1), publish("x:a y:b"))
		f.begin("b", resetOf("a", task("a", 1)))
		f.commit(task("b", 2), carrying(publish("y:c"), f.at(1)))
		require.Equal(t, "!2", f.from(streambed.After(f.resumed("c", "x")), "x"))
	}},
}
