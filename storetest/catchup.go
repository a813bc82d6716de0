package storetest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// backlog writes a few MiB in appends of every size, with notices between them.
func (f *fixture) backlog() {
	random := rand.New(rand.NewPCG(1, 2))
	for attempt := range int64(4) {
		var sequence int64
		for _, count := range []int{1, 5000, 2, 3, 100, 1, 700, 40} {
			list := make([]streambed.Entry, count)
			for i := range list {
				for range 1 + random.IntN(8) {
					list[i].Body = fmt.Appendf(list[i].Body, "%x", random.Uint64())
				}
			}
			f.ok(second(f.try("p", attempt+1, sequence, list...)))
			sequence += int64(count)
		}
	}
}

// catchesUpAsItReads closes the stream, and compares each way of following it with single reads.
func (f *fixture) catchesUpAsItReads(t *testing.T, topics []string) {
	f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed))
	want := f.records(streambed.ReadRequest{Topics: topics})
	for _, req := range []streambed.ReadRequest{{}, {Reuse: true}, {Limit: 333}, {Limit: 333, Reuse: true}} {
		var got []streambed.Record
		req.Stream, req.Topics = f.id, topics
		for page, err := range f.Follow(f.ctx, req) {
			f.ok(err)
			for _, r := range page.Records {
				if req.Reuse {
					r.Body = bytes.Clone(r.Body)
				}
				got = append(got, r)
			}
		}
		require.Equal(t, len(want), len(got), "%+v", req)
		for i := range want {
			require.Equal(t, want[i], got[i], "%+v", req)
		}
	}
}

var catchUpChecks = []check{
	{"GivesWhatReadGives", func(t *testing.T, f *fixture) {
		f.backlog()
		f.catchesUpAsItReads(t, nil)
	}},
	{"GivesWhatReadGivesOfLargeRecordsAndOfTopics", func(t *testing.T, f *fixture) {
		random := rand.NewChaCha8([32]byte{})
		var sequence int64
		for round := range 24 {
			// Large records that do not compress alternate with runs of small ones, in which "b" is common and then rare.
			list := []streambed.Entry{{Topic: "a", Body: make([]byte, (20+round*17)<<10)}}
			_, _ = random.Read(list[0].Body) // It cannot fail.
			for i := range round % 3 * 900 {
				topic := "a"
				if i%(2+round/12*500) == 0 {
					topic = "b"
				}
				list = append(list, streambed.Entry{Topic: topic, Body: fmt.Append(nil, round, i)})
			}
			f.ok(second(f.try("p", 1, sequence, list...)))
			sequence += int64(len(list))
		}
		for _, topics := range [][]string{nil, {"a"}, {"b"}} {
			f.catchesUpAsItReads(t, topics)
		}
	}},
	{"GoesOnToWhatWasWrittenMeanwhile", func(t *testing.T, f *fixture) {
		f.backlog()
		live := f.follow(f.ctx, streambed.ReadRequest{Limit: 1000})
		for i := range int64(10) {
			live.pull()
			f.put("q", 1, i, "late")
		}
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed))
		live.rest()
		require.Equal(t, words(f.records(streambed.ReadRequest{})), words(live.records))
	}},
}
