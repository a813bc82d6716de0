package storetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// eventually waits for something that a store does in the background.
func (f *fixture) eventually(what string, done func() bool) {
	f.t.Helper()
	for !done() {
		select {
		case <-time.After(moment):
		case <-f.ctx.Done():
			f.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// use makes a new stream the fixture's.
func (f *fixture) use(name streambed.Name, options streambed.CreateOptions) streambed.Info {
	f.t.Helper()
	info, err := f.Create(f.ctx, name, options)
	f.ok(err)
	f.id = info.ID
	return info
}

func (f *fixture) usePolicy(name string, policy streambed.Policy) streambed.Info {
	f.t.Helper()
	return f.use(streambed.Name{ID: name}, streambed.CreateOptions{Policy: policy})
}

var policyChecks = []check{
	{"MustMatchAStandaloneStreams", func(t *testing.T, f *fixture) {
		policy := streambed.Policy{MaxRecords: 1, MaxBytes: 2, MaxAge: time.Hour}
		info := f.usePolicy("a", policy)
		require.Equal(t, policy, info.Policy)
		f.andReopened(func() {
			require.Equal(t, info, f.usePolicy("a", policy))
			for _, other := range []streambed.Policy{{}, {MaxRecords: 1, MaxBytes: 2}} {
				require.ErrorIs(t, second(f.Create(f.ctx, info.Name, streambed.CreateOptions{Policy: other})), streambed.ErrPolicyDiffers)
			}
		})
	}},
	{"HaveNoNegativeLimit", func(t *testing.T, f *fixture) {
		for _, policy := range []streambed.Policy{{MaxRecords: -1}, {MaxBytes: -1}, {MaxAge: -1}} {
			require.ErrorIs(t, second(f.Create(f.ctx, streambed.Name{ID: "a"}, streambed.CreateOptions{Policy: policy})), streambed.ErrInvalid)
			require.ErrorIs(t, f.Stage(f.ctx, f.id, task("r", 1), protocol.Effects{Policy: &policy}), streambed.ErrInvalid)
		}
		require.Len(t, f.list(streambed.ListRequest{}), 1)
	}},
	{"KeepTheLastRecordsAtOnce", func(t *testing.T, f *fixture) {
		f.usePolicy("a", streambed.Policy{MaxRecords: 2})
		f.put("p", 1, 0, "a b")
		require.Equal(t, "a b", f.all())
		f.put("p", 1, 2, "c")
		f.put("p", 1, 3, "d e f")
		f.andReopened(func() {
			require.Equal(t, "e f", f.all())
			require.Equal(t, &streambed.TruncatedError{Offset: 3, Base: 4}, as[*streambed.TruncatedError](t, f.readError(streambed.At(3))))
			require.Equal(t, f.at(6), f.put("p", 1, 3, "d e f"), "a repeat that is partly truncated")
		})
	}},
	{"KeepTheLastBytesAndTheYoung", func(t *testing.T, f *fixture) {
		const age = 100 * time.Millisecond
		old := f.usePolicy("old", streambed.Policy{MaxAge: age}).ID
		f.put("p", 1, 0, "a b")
		f.usePolicy("large", streambed.Policy{MaxBytes: 5, MaxAge: time.Hour})
		f.put("p", 1, 0, "aaa")
		f.put("p", 1, 1, "b cc ddd")
		f.reopen()
		f.eventually("the bytes are trimmed", func() bool { return f.info().Base > 0 })
		f.andReopened(func() { require.Equal(t, "cc ddd", f.all()) })
		f.put("p", 1, 4, "e")
		f.eventually("they are trimmed again", func() bool { return f.info().Base > 2 })
		require.Equal(t, "ddd e", f.all())

		f.id = old
		f.eventually("the old records are trimmed", func() bool { return f.info().Base == 2 })
		require.Equal(t, f.at(3), f.put("p", 1, 2, "c"))
	}},
	{"CommitWithATask", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a b c")
		policy := streambed.Policy{MaxRecords: 2}
		f.stage(task("r", 1), protocol.Effects{Policy: &policy})
		f.andReopened(func() { require.Equal(t, "a b c", f.all()) })
		f.promote(task("r", 1))
		require.Equal(t, "b c", f.all())
		f.commit(task("r", 2), publish("d"))
		f.andReopened(func() {
			require.Equal(t, "c d", f.all())
			require.Equal(t, policy, f.info().Policy)
		})
		f.commit(task("r", 3), protocol.Effects{Entries: entries("e"), Policy: new(streambed.Policy)})
		require.Equal(t, "c d e", f.all())
	}},
	{"ComeWithAdoption", func(t *testing.T, f *fixture) {
		f.use(workflow("w", ""), streambed.CreateOptions{})
		f.put("p", 1, 0, "a b")
		f.use(workflow("w", "r"), streambed.CreateOptions{Policy: streambed.Policy{MaxRecords: 1}})
		require.Equal(t, "b", f.all())
		require.EqualValues(t, 1, f.create(workflow("w", "r")).Policy.MaxRecords, "an owned stream is opened whatever its policy")
	}},
	{"ATaskTruncatesAfterItsRecords", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.stage(task("r", 1), protocol.Effects{Entries: entries("b c"), Truncate: 2})
		require.Equal(t, "a", f.all())
		f.promote(task("r", 1))
		f.commit(task("r", 2), protocol.Effects{Truncate: 1})
		f.andReopened(func() { require.Equal(t, "c", f.all()) })
		f.commit(task("r", 3), protocol.Effects{Truncate: 99})
		require.EqualValues(t, 3, f.info().Base)
	}},
}
