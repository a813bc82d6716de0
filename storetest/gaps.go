package storetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func requireGap(t *testing.T, page streambed.Page, from, to int64) {
	t.Helper()
	require.Len(t, page.Records, 1)
	gap := page.Records[0]
	require.Equal(t, []any{streambed.Gap, from, to}, []any{gap.Kind, gap.From, gap.Offset})
	require.Equal(t, gap.Cursor(page.Next.Stream), page.Next)
}

var gapChecks = []check{
	{"StandForWhatWasTruncated", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a b c")
		f.put("p", 2, 0, "d")
		f.ok(f.Truncate(f.ctx, f.id, 3))
		f.andReopened(func() {
			for _, start := range []streambed.Start{streambed.At(1), streambed.After(f.at(1))} {
				pages := f.pages(streambed.ReadRequest{Start: start.SkipTruncated(), Topics: []string{"absent"}})
				requireGap(t, pages[0], 1, 3)
				require.Equal(t, "!p2 d", f.from(streambed.After(pages[0].Next)))
			}
			for _, start := range []streambed.Start{streambed.Beginning(), streambed.At(3), streambed.Last(9)} {
				require.Equal(t, "!p2 d", f.from(start.SkipTruncated()), "nothing that %+v asks for is lost", start)
			}
		})
	}},
	{"ExcuseNoOtherBadStart", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.ok(f.Truncate(f.ctx, f.id, 1))
		require.ErrorAs(t, f.readError(streambed.At(2).SkipTruncated()), new(*streambed.BeyondEndError))
		require.ErrorIs(t, f.readError(streambed.At(-1).SkipTruncated()), streambed.ErrInvalid)
		require.ErrorIs(t, f.readError(streambed.After(streambed.Cursor{Stream: streambed.StreamID{1}}).SkipTruncated()), streambed.ErrForeignCursor)
		require.ErrorIs(t, f.readError(streambed.Start{Origin: streambed.FromCarried}), streambed.ErrInvalid)
	}},
	{"ReachAFollowerEachTimeItIsOvertaken", func(t *testing.T, f *fixture) {
		f.usePolicy("a", streambed.Policy{MaxRecords: 1})
		live := f.follow(f.ctx, streambed.ReadRequest{Start: streambed.Beginning().SkipTruncated()})
		f.put("p", 1, 0, "a b c")
		requireGap(t, live.pull(), 0, 2)
		require.Equal(t, "c", words(live.pull().Records))
		f.put("p", 1, 3, "d e")
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed))
		requireGap(t, live.pull(), 3, 4)
		// A store that reads ahead may have sent the record before the stream closed.
		live.records = nil
		require.Equal(t, "e", live.rest())
		require.Equal(t, streambed.Completed, live.closed)
	}},
	{"CanEndAClosedStream", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.ok(f.Truncate(f.ctx, f.id, 1))
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Failed))
		pages := f.pages(streambed.ReadRequest{Start: streambed.At(0).SkipTruncated()})
		requireGap(t, pages[0], 0, 1)
		require.Equal(t, streambed.Failed, pages[len(pages)-1].Closed)
	}},
	{"AreNotWritten", func(t *testing.T, f *fixture) {
		require.ErrorIs(t, second(f.try("p", 1, 0, streambed.Entry{Kind: streambed.Gap})), streambed.ErrInvalid)
	}},
	{"ARunHearsOfTheBaseThatItAwaits", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a b c")
		awaiting := seeing(f.look(protocol.RunReader{Start: streambed.End()}))
		awaiting.Watch.WakeAtBase = 2
		f.commit(task("r", 1), awaiting)
		f.ok(f.Truncate(f.ctx, f.id, 1))
		f.andReopened(func() { require.False(t, f.status().Behind) })
		require.True(t, f.statusAfter(func() { f.ok(f.Truncate(f.ctx, f.id, 2)) }).Behind)
		view := f.look()
		require.EqualValues(t, 2, view.Base)
		f.commit(task("r", 2), seeing(view))
		f.ok(f.Truncate(f.ctx, f.id, 3))
		require.False(t, f.status().Behind)
	}},
}
