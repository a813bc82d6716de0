package storetest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func (f *fixture) producer(name string) streambed.ProducerInfo {
	f.t.Helper()
	info, err := f.DescribeProducer(f.ctx, f.id, name)
	f.ok(err)
	return info
}

var appendChecks = []check{
	{"RecordsKeepEveryField", func(t *testing.T, f *fixture) {
		metadata := streambed.NewMetadata(map[string][]byte{"encoding": {0, 0xff}})
		sent := []streambed.Entry{{Body: []byte{0, 0xff}, Metadata: metadata}, {Topic: "é"}, {Kind: streambed.Finish, Topic: "é"}}
		f.put("other", 1, 0, "first")
		cursor, err := f.try("p\x00", 3, 0, sent...)
		f.ok(err)
		require.Equal(t, f.at(4), cursor)
		sent[0].Topic = streambed.DefaultTopic
		f.andReopened(func() {
			records := f.records(streambed.ReadRequest{})
			require.Len(t, records, 4, "an attempt that supersedes nothing brings no notice")
			require.False(t, records[0].Time.IsZero())
			for i, r := range records[1:] {
				require.Equal(t, string(sent[i].Body), string(r.Body))
				require.False(t, r.Time.Before(records[i].Time))
				r.Body = sent[i].Body
				require.Equal(t, streambed.Record{Entry: sent[i], Offset: int64(i + 1), Producer: "p\x00", Attempt: 3, Sequence: int64(i), Time: r.Time, Epoch: cursor.Epoch}, r)
			}
			require.Equal(t, streambed.ProducerInfo{Attempt: 3, Next: 3}, f.producer("p\x00"))
			require.Zero(t, f.producer("p"))
			require.Equal(t, cursor, f.info().Latest)
		})
	}},
	{"EntriesAreNotKept", func(t *testing.T, f *fixture) {
		live := f.follow(f.ctx, streambed.ReadRequest{})
		sent := entries("kept")
		f.ok(second(f.try("p", 1, 0, sent...)))
		copy(sent[0].Body, "lost")
		require.Equal(t, "kept", live.take(1))
		require.Equal(t, "kept", f.all())
	}},
	{"RepeatsLandOnceHoweverBatched", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a b")
		f.put("p", 1, 2, "c d")
		f.andReopened(func() {
			require.Equal(t, f.at(4), f.put("p", 1, 2, "c d"))
			require.Equal(t, f.at(1), f.put("p", 1, 0, "output:a"))
			require.Equal(t, f.at(3), f.put("p", 1, 1, "b c"))
			require.Equal(t, f.at(6), f.put("p", 1, 3, "d e f"))
			require.Equal(t, "a b c d e f", f.all())
		})
	}},
	{"RepeatsAmongOtherProducers", func(t *testing.T, f *fixture) {
		const rounds = 50
		write := func(i int64) {
			require.Equal(t, f.at(3*i+1), f.put("p", 1, i, fmt.Sprint(i)))
			require.Equal(t, f.at(3*i+3), f.put("q", 1, 2*i, fmt.Sprint(i, -i)))
		}
		for i := range int64(rounds) {
			write(i)
		}
		f.andReopened(func() {
			for i := range int64(rounds) {
				write(i * 7 % rounds)
			}
			require.Equal(t, f.at(10), f.put("p", 1, 1, "1 2 3"))
			require.EqualValues(t, 3*rounds, f.info().End)
		})
	}},
	{"RepeatsAfterClose", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a b")
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed))
		f.andReopened(func() {
			require.Equal(t, f.at(2), f.put("p", 1, 0, "a b"))
			require.ErrorIs(t, f.refusal("p", 1, 1, "b c"), streambed.ErrStreamClosed)
			require.ErrorIs(t, f.refusal("p", 2, 0, "a"), streambed.ErrStreamClosed)
			require.Equal(t, "a b", f.all())
		})
	}},
	{"RepeatsAfterTruncation", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.put("q", 1, 0, "x")
		original := f.put("p", 1, 1, "b")
		f.put("q", 1, 1, "y")
		f.put("p", 1, 2, "c")
		f.ok(f.Truncate(f.ctx, f.id, 4))
		f.andReopened(func() {
			require.LessOrEqual(t, f.put("p", 1, 0, "on trust").Compare(original), 0)
			require.Equal(t, f.at(5), f.put("p", 1, 1, "b c"))
			require.EqualValues(t, 4, as[*streambed.ConflictError](t, f.refusal("p", 1, 1, "b other")).Offset)
			require.Equal(t, "c", f.all())
		})
	}},
	{"OtherContentConflicts", func(t *testing.T, f *fixture) {
		f.put("q", 1, 0, "x")
		f.put("p", 1, 0, "a b")
		b := []byte("b")
		f.andReopened(func() {
			for _, other := range []streambed.Entry{
				{Body: []byte("B")}, {}, {Body: b, Topic: "t"}, {Body: b, Kind: streambed.Finish},
				{Body: b, Metadata: streambed.NewMetadata(map[string][]byte{"k": nil})},
			} {
				_, err := f.try("p", 1, 0, entries("a")[0], other, entries("new")[0])
				require.Equal(t, &streambed.ConflictError{Producer: "p", Attempt: 1, Sequence: 1, Offset: 2}, as[*streambed.ConflictError](t, err))
			}
			require.Equal(t, "x a b", f.all())
		})
	}},
	{"AnOlderAttemptIsFenced", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.put("p", 3, 0, "b")
		f.andReopened(func() {
			require.Equal(t, &streambed.StaleAttemptError{Producer: "p", Attempt: 1, Newest: 3}, as[*streambed.StaleAttemptError](t, f.refusal("p", 1, 1, "c")))
			require.Equal(t, &streambed.StaleAttemptError{Producer: "p", Attempt: 2, Newest: 3}, as[*streambed.StaleAttemptError](t, f.refusal("p", 2, 0, "c")))
			require.Equal(t, "a !p3 b", f.all())
		})
	}},
	{"AHoleIsRefused", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		require.Equal(t, &streambed.SequenceError{Producer: "p", Sequence: 2, Next: 1}, as[*streambed.SequenceError](t, f.refusal("p", 1, 2, "c")))
		require.Equal(t, &streambed.SequenceError{Producer: "p", Sequence: 1}, as[*streambed.SequenceError](t, f.refusal("p", 2, 1, "c")))
		require.Equal(t, &streambed.SequenceError{Producer: "q", Sequence: 1}, as[*streambed.SequenceError](t, f.refusal("q", 1, 1, "c")))
		f.put("p", 1, 1, "b")
		require.Equal(t, "a b", f.all(), "a refused attempt supersedes nothing")
	}},
	{"ARetrySupersedesWithNoEntries", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a b")
		live := f.follow(f.ctx, streambed.ReadRequest{Start: streambed.End()})
		begun := f.put("p", 2, 0, "")
		require.Equal(t, f.afterNotices(2, 1), begun)
		require.Equal(t, streambed.Superseded, live.pull().Records[0].Kind)
		f.andReopened(func() {
			require.Equal(t, begun, f.put("p", 2, 0, ""), "a repeat")
			require.Equal(t, streambed.ProducerInfo{Attempt: 2}, f.producer("p"))
			require.ErrorAs(t, f.refusal("p", 1, 2, "late"), new(*streambed.StaleAttemptError))
		})
		f.put("p", 3, 0, "")
		f.put("q", 1, 0, "c")
		f.put("p", 3, 0, "d")
		require.ErrorIs(t, f.refusal("p", 3, 1, ""), streambed.ErrInvalid)
		f.reopen()
		f.put("p", 4, 0, "e")
		var notices [][2]int64
		for _, r := range f.records(streambed.ReadRequest{}) {
			if r.Kind == streambed.Superseded {
				notices = append(notices, [2]int64{r.From, r.Offset})
			}
		}
		require.Equal(t, [][2]int64{{0, 2}, {3, 4}}, notices, "an attempt with no record needs none")
	}},
	{"InvalidRequestsAreRefused", func(t *testing.T, f *fixture) {
		for what, err := range map[string]error{
			"no producer":       f.refusal("", 1, 0, "a"),
			"producer not text": f.refusal("\xff", 1, 0, "a"),
			"attempt 0":         f.refusal("p", 0, 0, "a"),
			"negative sequence": f.refusal("p", 1, -1, "a"),
			"no entries":        f.refusal("p", 1, 0, ""),
			"control in topic":  f.refusal("p", 1, 0, "a \x01:b"),
			"a notice":          second(f.try("p", 1, 0, streambed.Entry{Kind: streambed.Superseded})),
		} {
			require.ErrorIs(t, err, streambed.ErrInvalid, what)
		}
		require.Zero(t, f.info().End)
	}},
}
