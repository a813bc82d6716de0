package storetest

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

var readChecks = []check{
	{"AnEmptyStream", func(t *testing.T, f *fixture) {
		for _, start := range []streambed.Start{streambed.Beginning(), streambed.End(), streambed.At(0), streambed.Last(3)} {
			pages := f.pages(streambed.ReadRequest{Start: start, Topics: []string{"x"}})
			require.Len(t, pages, 1)
			require.Empty(t, pages[0].Records)
			require.Equal(t, f.at(0), pages[0].Next)
		}
	}},
	{"Starts", func(t *testing.T, f *fixture) {
		middle := f.put("p", 1, 0, "x:a y:b x:c")
		f.put("p", 1, 3, "d")
		f.put("p", 1, 4, "y:e x:f")
		f.andReopened(func() {
			require.Equal(t, "a b c d e f", f.from(streambed.After(streambed.Cursor{})))
			require.Equal(t, "d e f", f.from(streambed.After(middle)))
			require.Equal(t, "c d e f", f.from(streambed.At(2)))
			require.Empty(t, f.from(streambed.At(6)))
			require.Empty(t, f.from(streambed.End()))
			require.Empty(t, f.from(streambed.End(), "x"))
			require.Equal(t, "e f", f.from(streambed.Last(2)))
			require.Equal(t, "a b c d e f", f.from(streambed.Last(math.MaxInt64)))
			require.Equal(t, "c f", f.from(streambed.Last(2), "x"))
			require.Equal(t, "b e", f.from(streambed.Last(9), "y"))
			require.Equal(t, "d e", f.from(streambed.Last(2), "y", streambed.DefaultTopic))
			require.Empty(t, f.from(streambed.Last(1), "absent"))
		})
	}},
	{"BadStartsHaveTheirOwnErrors", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a b")
		for _, start := range []streambed.Start{streambed.At(3), streambed.After(f.byHand(3))} {
			require.Equal(t, &streambed.BeyondEndError{Offset: 3, End: 2}, as[*streambed.BeyondEndError](t, f.readError(start)))
		}
		other := f.create(streambed.Name{ID: "other"})
		require.ErrorIs(t, f.readError(streambed.After(other.Latest)), streambed.ErrForeignCursor)
		for _, req := range []streambed.ReadRequest{
			{Start: streambed.At(-1)}, {Start: streambed.Last(-1)}, {Start: streambed.Start{Origin: 9}}, {Limit: -1}, {Topics: []string{""}},
		} {
			req.Stream = f.id
			require.ErrorIs(t, second(f.Read(f.ctx, req)), streambed.ErrInvalid, "%+v", req)
			require.ErrorIs(t, f.followError(req), streambed.ErrInvalid, "%+v", req)
		}
	}},
	{"NextPassesWhatTheFilterLeftOut", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "x:a y:b y:c")
		pages := f.pages(streambed.ReadRequest{Topics: []string{"x"}})
		last := pages[len(pages)-1]
		last.Records = nil
		require.Equal(t, streambed.Page{Next: f.at(3), End: 3}, last)
	}},
	{"PagesAreBoundedInRecords", func(t *testing.T, f *fixture) {
		const count = 2*streambed.MaxPageRecords + 7
		f.ok(second(f.try("p", 1, 0, slices.Repeat(entries("a"), count)...)))
		for limit, bound := range map[int]int{0: streambed.MaxPageRecords, 1000: 1000, count: streambed.MaxPageRecords} {
			var offsets int64
			for _, page := range f.pages(streambed.ReadRequest{Limit: limit}) {
				require.LessOrEqual(t, len(page.Records), bound)
				for _, r := range page.Records {
					require.True(t, r.Offset == offsets && r.Sequence == offsets, "record %d is out of place", offsets)
					offsets++
				}
			}
			require.EqualValues(t, count, offsets)
		}
	}},
	{"PagesAreBoundedInBytes", func(t *testing.T, f *fixture) {
		f.follow(f.ctx, streambed.ReadRequest{})
		const third = streambed.MaxPageBytes / 3
		sent := []streambed.Entry{sized(1), sized(streambed.MaxPageBytes + 1), sized(third), sized(third), sized(third), sized(2), sized(third)}
		for i, entry := range sent {
			f.ok(second(f.try("p", 1, int64(i), entry)))
		}
		f.andReopened(func() {
			for _, first := range []int{0, 2} {
				count := first
				for _, page := range f.pages(streambed.ReadRequest{Start: streambed.At(int64(first))}) {
					size := 0
					for _, r := range page.Records {
						require.Equal(t, len(sent[count].Body), len(r.Body))
						size, count = size+len(r.Body), count+1
					}
					require.NotEmpty(t, page.Records)
					require.True(t, size <= streambed.MaxPageBytes || len(page.Records) == 1, "a page of %d bytes", size)
				}
				require.Len(t, sent, count)
			}
		})
	}},
}
