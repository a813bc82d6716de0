package storetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// resumesAt returns where a reader of a topic starts that resumes from an offset.
func (f *fixture) resumesAt(topic string, offset int64) protocol.Place {
	f.t.Helper()
	return f.look(protocol.RunReader{ID: 1, Topics: []string{topic}, Start: streambed.After(f.at(offset)), Resumes: true}).Places[0]
}

// requireResumes requires that a reader of a topic resumes at the base from an offset on, and is overtaken just below that.
func (f *fixture) requireResumes(topic string, from int64) {
	f.t.Helper()
	base := f.info().Base
	require.Equal(f.t, f.at(base), f.resumesAt(topic, from).From, topic)
	if from > 0 {
		require.Equal(f.t, &streambed.TruncatedError{Offset: from - 1, Base: base}, f.resumesAt(topic, from-1).Err(f.id), topic)
	}
}

var resumeChecks = []check{
	{"OnlyItsOwnTopicOvertakesAReader", func(t *testing.T, f *fixture) {
		f.watch(1, protocol.RunReader{})
		f.put("p", 1, 0, "x:a y:b")
		f.put("p", 2, 0, "y:c z:d y:e")
		f.put("p", 2, 3, "y:f x:g")
		f.ok(f.Truncate(f.ctx, f.id, 6))
		check := func() {
			for topic, from := range map[string]int64{"w": 0, "x": 1, "z": 4, "y": 6} {
				f.requireResumes(topic, from)
			}
			plain := f.look(protocol.RunReader{ID: 1, Topics: []string{"x"}, Start: streambed.After(f.at(1))}).Places[0]
			require.Error(t, plain.Err(f.id), "any other reader gets the start that it asked for")
		}
		check()
		f.watch(2)
		f.awaitReclaim(f.at(2))
		f.andReopened(check)
	}},
	{"ACarriedCursorPinsNothing", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "x:a")
		f.commit(task("a", 1), carrying(publish("y:b y:c"), f.at(1)))
		f.ok(f.Truncate(f.ctx, f.id, 3))
		f.awaitReclaim(f.at(1))
		require.Equal(t, f.at(3), f.resumed("b", "x"))
		f.commit(task("b", 2), protocol.Effects{Entries: entries("x:d y:e"), Truncate: 5, EndsRun: true})
		f.awaitReclaim(f.at(3))
		require.Equal(t, f.at(1), f.resumed("c", "x"), "now it has missed a record")
	}},
	{"ARangeThatWasPinnedIsReclaimedLast", func(_ *testing.T, f *fixture) {
		f.use(workflow("w", "q"), streambed.CreateOptions{})
		f.put("p", 1, 0, "x:a z:b")
		f.commit(task("q", 1), seeing(f.look(protocol.RunReader{})))
		f.commit(task("q", 2), protocol.Effects{Entries: entries("x:c y:d"), Truncate: 4, EndsRun: true})
		f.awaitReclaim(f.at(2))
		f.review(0, "q")
		f.awaitReclaim(f.at(0))
		f.requireResumes("x", 3)
		f.requireResumes("z", 2)
	}},
	{"WhatWentBeforeAnyRunReadIsUnknown", func(_ *testing.T, f *fixture) {
		f.put("p", 1, 0, "y:a y:b")
		f.ok(f.Truncate(f.ctx, f.id, 2))
		f.awaitReclaim(f.at(0))
		f.commit(task("a", 1), carrying(protocol.Effects{Entries: entries("y:c"), Truncate: 3}, f.at(2)))
		f.awaitReclaim(f.at(2))
		f.requireResumes("x", 2)
	}},
}
