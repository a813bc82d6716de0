package storetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func (f *fixture) digest(offset int64) uint64 {
	f.t.Helper()
	digests, err := f.Digests(f.ctx, f.id, offset)
	f.ok(err)
	require.NotEmpty(f.t, digests)
	return digests[0]
}

var pinChecks = []check{
	{"ARunReplaysBelowTheBase", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.watch(1, protocol.RunReader{Start: streambed.End()})
		f.put("p", 2, 0, "b c")
		view := f.look(promoted)
		f.commit(task("r", 2), seeing(view))
		f.put("p", 2, 2, "d")
		f.ok(f.Truncate(f.ctx, f.id, 4))
		replay := func() {
			req := streambed.ReadRequest{Stream: f.id, Start: streambed.After(view.Places[0].From), Limit: 1}
			require.EqualValues(t, 4, as[*streambed.TruncatedError](t, second(f.Read(f.ctx, req))).Base)
			var records []streambed.Record
			for req.Pinned = true; req.Start.Cursor != view.At; {
				page, err := f.Read(f.ctx, req)
				f.ok(err)
				records, req.Start = append(records, page.Records...), streambed.After(page.Next)
			}
			require.Equal(t, "!p2 b c", words(records))
			require.Equal(t, view.Digest, f.digest(view.At.Offset))
		}
		f.andReopened(replay)
		f.begin("next", nil)
		f.andReopened(replay)
	}},
	{"DigestsArePermanent", func(t *testing.T, f *fixture) {
		want := []uint64{f.digest(0)}
		for i := range int64(3) {
			f.put("p", 1, i, "same")
			require.NotContains(t, want, f.digest(i+1))
			want = append(want, f.digest(i+1))
		}
		f.commit(task("r", 1), publish("a b c"))
		want = append(want, f.digest(4), f.digest(5), f.digest(6))
		f.andReopened(func() {
			for offset := range want {
				digests, err := f.Digests(f.ctx, f.id, int64(offset))
				f.ok(err)
				require.NotEmpty(t, digests)
				require.LessOrEqual(t, offset+len(digests), len(want))
				require.Equal(t, want[offset:offset+len(digests)], digests)
			}
		})
		require.Equal(t, &streambed.BeyondEndError{Offset: 7, End: 6}, as[*streambed.BeyondEndError](t, second(f.Digests(f.ctx, f.id, 7))))
		require.ErrorIs(t, second(f.Digests(f.ctx, f.id, -1)), streambed.ErrInvalid)
	}},
	{"DigestsCoverEarlierRecords", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a same")
		digest := f.digest(2)
		f.id = f.create(streambed.Name{ID: "other"}).ID
		f.put("p", 1, 0, "b same")
		require.NotEqual(t, digest, f.digest(2))
	}},
}
