package storetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// supersede writes attempts that replace one another, and repeats some of their appends.
func (f *fixture) supersede() {
	f.t.Helper()
	f.put("p", 1, 0, "x:a y:b")
	f.put("q", 1, 0, "y:c")
	f.put("p", 2, 0, "y:d x:e")
	f.put("p", 2, 0, "y:d x:e x:f")
	f.put("q", 4, 0, "y:g")
	f.put("p", 3, 0, "x:h")
	f.put("p", 3, 0, "x:h")
}

// superseded is what each filter passes of what supersede writes.
var superseded = []struct {
	topics []string
	want   string
}{
	{nil, "a b c !p2 d e f !q4 g !p3 h"},
	{[]string{"x"}, "a !p2 e f !q4 !p3 h"},
	{[]string{"y"}, "b c !p2 d !q4 g !p3"},
	{[]string{"absent"}, "!p2 !q4 !p3"},
}

// requireResumable reads with each filter and page size, then resumes after every record and notice.
func (f *fixture) requireResumable() {
	for _, filter := range superseded {
		for _, limit := range []int{0, 1, 2} {
			req := streambed.ReadRequest{Topics: filter.topics, Limit: limit}
			records := f.records(req)
			require.Equal(f.t, filter.want, words(records), "%+v", req)
			for i := range records {
				req.Start = streambed.After(records[i].Cursor(f.id))
				require.Equal(f.t, words(records[i+1:]), words(f.records(req)), "%+v", req)
			}
		}
	}
}

var noticeChecks = []check{
	{"TakeNoOffset", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		require.Equal(t, f.at(2), f.put("p", 2, 0, "b"))
		f.andReopened(func() {
			records := f.records(streambed.ReadRequest{})
			require.Equal(t, "a !p2 b", words(records))
			notice := records[1]
			require.Equal(t, []int64{1, 0, 1}, []int64{notice.Offset, notice.Sequence, records[2].Offset})
			require.Empty(t, notice.Topic)
			require.False(t, notice.Time.Before(records[0].Time) || notice.Time.After(records[2].Time))
		})
	}},
	{"ComeOnceWhereverAReaderResumes", func(_ *testing.T, f *fixture) {
		f.supersede()
		f.andReopened(f.requireResumable)
	}},
	{"ComeOnceToFollowers", func(t *testing.T, f *fixture) {
		var followers []*follower
		for _, filter := range superseded {
			for _, limit := range []int{0, 1} {
				followers = append(followers, f.follow(f.ctx, streambed.ReadRequest{Topics: filter.topics, Limit: limit}))
			}
		}
		f.supersede()
		// While it is followed, a store may serve these reads from memory.
		f.requireResumable()
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed))
		for i, live := range followers {
			require.Equal(t, superseded[i/2].want, live.rest())
		}
	}},
	{"PrecedeTheFirstRecordFromEveryStart", func(t *testing.T, f *fixture) {
		before := f.put("p", 1, 0, "a")
		live := f.follow(f.ctx, streambed.ReadRequest{Start: streambed.End()})
		f.put("p", 2, 0, "b c")
		require.Equal(t, "!p2 b c", live.take(3))
		f.ok(f.Truncate(f.ctx, f.id, 1))
		f.andReopened(func() {
			for _, start := range []streambed.Start{streambed.Beginning(), streambed.After(before), streambed.At(1), streambed.Last(2)} {
				require.Equal(t, "!p2 b c", f.from(start), "%+v", start)
				require.Equal(t, "!p2 b c", f.from(start, streambed.DefaultTopic), "%+v", start)
			}
			require.Equal(t, "c", f.from(streambed.Last(1)))
		})
	}},
}
