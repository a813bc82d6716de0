package storetest

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// tryAttempt and attempt begin an attempt of the producer p.
func (f *fixture) tryAttempt(attempt, started, keep int64) (int64, error) {
	return f.BeginAttempt(f.ctx, protocol.AttemptRequest{Stream: f.id, Producer: "p", Attempt: attempt, Started: started, Keep: keep})
}

func (f *fixture) attempt(attempt, started, keep int64) int64 {
	f.t.Helper()
	number, err := f.tryAttempt(attempt, started, keep)
	f.ok(err)
	return number
}

// story is the whole stream as words, with each Superseded notice followed by "@" and its From.
func (f *fixture) story() string {
	f.t.Helper()
	var list []string
	for _, r := range f.records(streambed.ReadRequest{}) {
		word := words([]streambed.Record{r})
		if r.Kind == streambed.Superseded {
			word += fmt.Sprint("@", r.From)
		}
		list = append(list, word)
	}
	return strings.Join(list, " ")
}

func requireStale(t *testing.T, err error) {
	t.Helper()
	require.ErrorAs(t, err, new(*streambed.StaleAttemptError))
}

var attemptChecks = []check{
	{"GoByStartTime", func(t *testing.T, f *fixture) {
		require.EqualValues(t, 3, f.attempt(3, 100, 0))
		f.put("p", 3, 0, "a")
		f.andReopened(func() {
			require.EqualValues(t, 3, f.attempt(3, 100, 0), "a repeat")
			requireStale(t, second(f.tryAttempt(9, 99, 0)))
			require.Equal(t, "a", f.story())
		})
		require.EqualValues(t, 4, f.attempt(1, 200, 0), "a reset has lowered the number")
		f.andReopened(func() {
			require.EqualValues(t, 4, f.attempt(1, 200, 0), "a repeat")
			requireStale(t, second(f.tryAttempt(3, 100, 0)))
			requireStale(t, f.refusal("p", 3, 1, "late"))
			f.put("p", 4, 0, "b")
			require.Equal(t, "a !p4@0 b", f.story())
		})
		require.EqualValues(t, 9, f.attempt(9, 300, 0))
	}},
	{"FollowOneWithNoStartTime", func(t *testing.T, f *fixture) {
		f.put("p", 2, 0, "a")
		require.EqualValues(t, 3, f.attempt(2, 100, 0))
		require.Equal(t, "a !p3@0", f.story())
	}},
	{"GoByNumberWithNoStartTime", func(t *testing.T, f *fixture) {
		require.EqualValues(t, 1, f.attempt(1, 0, 0))
		f.put("p", 1, 0, "a b")
		require.EqualValues(t, 1, f.attempt(1, 0, 0))
		require.EqualValues(t, 3, f.attempt(3, 0, 1))
		f.andReopened(func() {
			require.EqualValues(t, 3, f.attempt(3, 0, 0))
			requireStale(t, second(f.tryAttempt(2, 0, 0)))
			require.Equal(t, "a b !p3@1", f.story())
		})
	}},
	{"WriteNoNoticeIfNothingStands", func(t *testing.T, f *fixture) {
		f.attempt(1, 100, 0)
		f.attempt(2, 200, 0)
		f.put("q", 1, 0, "other")
		f.put("p", 2, 0, "a")
		f.attempt(3, 300, 0)
		f.attempt(4, 400, 0)
		f.put("p", 5, 0, "b")
		f.reopen()
		f.attempt(6, 600, 0)
		require.Equal(t, "other a !p3@1 b !p6@2", f.story())
	}},
	{"KeepUpToACheckpoint", func(t *testing.T, f *fixture) {
		f.put("q", 1, 0, "x")
		f.attempt(1, 100, 0)
		checkpoint := f.put("p", 1, 0, "r0 r1 r2").Offset
		f.put("p", 1, 3, "r3 r4")
		f.put("q", 1, 1, "y")
		want := "x r0 r1 r2 r3 r4 y"
		// Each step starts from the disk, where appends are past the checkpoint of the state.
		step := func(attempt, keep int64, notice, written string) {
			t.Helper()
			f.reopen()
			f.attempt(attempt, attempt*100, keep)
			if written != "" {
				f.put("p", attempt, 0, written)
			}
			want = strings.Join(strings.Fields(want+" "+notice+" "+written), " ")
			require.Equal(t, want, f.story())
		}
		step(2, checkpoint, "!p2@4", "r3")
		step(3, checkpoint, "!p3@4", "")
		step(4, checkpoint, "", "r3 r4")
		step(5, 9, "!p5@9", "r4")
		step(6, math.MaxInt64, "", "")
		step(7, 2, "!p7@2", "")
		step(8, 0, "!p8@1", "")
		step(9, 0, "", "")
	}},
	{"ByAPlainAppendKeepNothing", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a b")
		f.attempt(2, 200, 2)
		f.reopen()
		f.put("p", 3, 0, "c")
		require.Equal(t, "a b !p3@0 c", f.story())
	}},
	{"DoNotBeginOnAClosedStream", func(t *testing.T, f *fixture) {
		f.attempt(1, 100, 0)
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed))
		require.EqualValues(t, 1, f.attempt(1, 100, 0), "a repeat")
		_, err := f.BeginAttempt(f.ctx, protocol.AttemptRequest{Stream: f.id, Producer: "p", Attempt: 2, Started: 200, Work: &protocol.Work{Producer: "p"}})
		require.ErrorIs(t, err, streambed.ErrStreamClosed)
		require.Empty(t, f.work(protocol.WorkRequest{All: true}))
	}},
	{"RefuseWhatCouldNeverBeRight", func(t *testing.T, f *fixture) {
		for _, req := range []protocol.AttemptRequest{
			{Attempt: 1},
			{Producer: "p"},
			{Producer: "p", Attempt: math.MaxInt64},
			{Producer: "p", Attempt: 1, Started: -1},
			{Producer: "p", Attempt: 1, Keep: -1},
			{Producer: "p", Attempt: 1, Work: new(protocol.Work)},
		} {
			req.Stream = f.id
			require.ErrorIs(t, second(f.BeginAttempt(f.ctx, req)), streambed.ErrInvalid, "%+v", req)
		}
		f.put("p", math.MaxInt64, 0, "a")
		requireStale(t, second(f.tryAttempt(1, 100, 0)))
	}},
}
