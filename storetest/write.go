package storetest

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

type writeRequest = streambed.WriteRequest

func (f *fixture) tryWrite(req writeRequest, words string) (streambed.WriteResult, error) {
	req.Stream, req.Entries = f.id, entries(words)
	return f.Write(f.ctx, req)
}

func (f *fixture) write(req writeRequest, words string) streambed.WriteResult {
	f.t.Helper()
	result, err := f.tryWrite(req, words)
	f.ok(err)
	return result
}

func numbered(attempt, number int64) writeRequest {
	return writeRequest{Producer: "p", Attempt: attempt, Number: number}
}

var writeChecks = []check{
	{"WithNoProducerLandsEachTime", func(t *testing.T, f *fixture) {
		f.write(writeRequest{}, "a b")
		f.put("p", 1, 0, "c")
		require.Equal(t, streambed.WriteResult{Latest: f.at(5)}, f.write(writeRequest{}, "a b"))
		f.andReopened(func() {
			require.Equal(t, "a b c a b", f.all())
			require.Equal(t, f.at(3), f.put("p", 1, 0, "c"))
			state, err := f.DescribeProducer(f.ctx, f.id, "")
			f.ok(err)
			require.Zero(t, state)
		})
	}},
	{"CountsRequestsNotRecords", func(t *testing.T, f *fixture) {
		require.Equal(t, streambed.WriteResult{Latest: f.at(3), Next: 1}, f.write(numbered(1, 0), "a b c"))
		f.write(numbered(1, 1), "d")
		f.andReopened(func() {
			require.Equal(t, streambed.WriteResult{Latest: f.at(4), Repeat: true, Next: 2}, f.write(numbered(1, 0), "other"))
			require.Equal(t, &streambed.SequenceError{Producer: "p", Sequence: 3, Next: 2}, as[*streambed.SequenceError](t, second(f.tryWrite(numbered(1, 3), "x"))))
		})
		f.write(numbered(1, 2), "e")
		last := f.records(streambed.ReadRequest{})[4]
		require.Equal(t, "e p 1 4", fmt.Sprintf("%s %s %d %d", last.Body, last.Producer, last.Attempt, last.Sequence))
	}},
	{"ANewerAttemptFencesAndSupersedesNothing", func(t *testing.T, f *fixture) {
		f.write(numbered(1, 0), "a")
		require.Zero(t, as[*streambed.SequenceError](t, second(f.tryWrite(numbered(3, 1), "x"))).Next)
		require.EqualValues(t, 1, f.write(numbered(3, 0), "b").Next)
		f.andReopened(func() {
			require.Equal(t, &streambed.StaleAttemptError{Producer: "p", Attempt: 1, Newest: 3}, as[*streambed.StaleAttemptError](t, second(f.tryWrite(numbered(1, 1), "x"))))
			require.Equal(t, "a b", f.all())
		})
	}},
	{"AVersionMustAdvance", func(t *testing.T, f *fixture) {
		first := writeRequest{Producer: "p", Attempt: 1, Version: "2"}
		f.write(first, "a")
		f.write(writeRequest{}, "b")
		f.andReopened(func() {
			for _, version := range []string{"2", "10"} {
				refused := second(f.tryWrite(writeRequest{Producer: "p", Attempt: 1, Number: 1, Version: version, Close: streambed.Failed}, "x"))
				require.Equal(t, &streambed.VersionError{Version: version, Current: "2"}, as[*streambed.VersionError](t, refused))
			}
			require.True(t, f.write(first, "a").Repeat)
		})
		require.False(t, f.write(numbered(1, 1), "c").Repeat, "a refusal uses no number")

		var racers sync.WaitGroup
		var won atomic.Int32
		for range 8 {
			racers.Go(func() {
				if _, err := f.tryWrite(writeRequest{Version: "3"}, "d"); err == nil {
					won.Add(1)
				} else {
					assert.ErrorAs(t, err, new(*streambed.VersionError))
				}
			})
		}
		racers.Wait()
		require.EqualValues(t, 1, won.Load())
		f.andReopened(func() { require.Equal(t, "3: a b c d", f.info().Version+": "+f.all()) })
	}},
	{"ClosesWithItsEntries", func(t *testing.T, f *fixture) {
		last := writeRequest{Producer: "p", Attempt: 1, Close: streambed.Completed}
		done := streambed.WriteResult{Latest: f.at(2), Closed: streambed.Completed, Next: 1}
		for page, err := range f.Follow(f.ctx, streambed.ReadRequest{Stream: f.id}) {
			if f.ok(err); page.End == 0 {
				require.Equal(t, done, f.write(last, "a b"))
			} else {
				require.Equal(t, "a b completed", words(page.Records)+" "+string(page.Closed))
			}
		}
		done.Repeat = true
		f.andReopened(func() {
			require.Equal(t, done, f.write(last, "a b"))
			require.Equal(t, streambed.Completed, f.write(writeRequest{Close: streambed.Failed}, "").Closed)
			for _, req := range []writeRequest{{}, {Close: streambed.Completed}, numbered(1, 1), numbered(1, 5)} {
				require.ErrorIs(t, second(f.tryWrite(req, "x")), streambed.ErrStreamClosed)
			}
		})
	}},
	{"ClosingAloneUsesANumber", func(t *testing.T, f *fixture) {
		f.write(numbered(1, 0), "a")
		last := writeRequest{Producer: "p", Attempt: 2, Close: streambed.Completed}
		f.stage(task("r", 1), publish("b"))
		require.ErrorIs(t, second(f.tryWrite(last, "")), protocol.ErrEarlierStage)
		f.promote(task("r", 1))
		require.False(t, f.write(last, "").Repeat)
		f.andReopened(func() { require.True(t, f.write(last, "").Repeat) })
	}},
	{"RefusesWhatCannotBeRight", func(t *testing.T, f *fixture) {
		for _, req := range []writeRequest{{Attempt: 1}, {Number: 1}, numbered(0, 0), numbered(1, -1), {Version: "\xff"}, {Close: "over"}} {
			require.ErrorIs(t, second(f.tryWrite(req, "x")), streambed.ErrInvalid, "%+v", req)
		}
		require.ErrorIs(t, second(f.tryWrite(writeRequest{}, "")), streambed.ErrInvalid)
		require.ErrorAs(t, second(f.tryWrite(writeRequest{}, strings.Repeat("x", streambed.MaxRecordBytes+1))), new(*streambed.LimitError))
		require.Empty(t, f.all())
		f.use(workflow("w", "r"), streambed.CreateOptions{})
		require.ErrorIs(t, second(f.tryWrite(writeRequest{}, "x")), streambed.ErrInvalid)
		f.ok(f.Delete(f.ctx, f.id))
		require.ErrorIs(t, second(f.tryWrite(writeRequest{}, "x")), streambed.ErrNotFound)
	}},
	{"ACreationHasItsFirstRecords", func(t *testing.T, f *fixture) {
		name := streambed.Name{ID: "a"}
		options := streambed.CreateOptions{ContentType: "text/plain", Entries: entries("a b"), Close: streambed.Completed, Exclusive: true}
		info := f.use(name, options)
		require.Equal(t, "text/plain completed 2", fmt.Sprint(info.ContentType, " ", info.Closed, " ", info.End))
		f.andReopened(func() {
			require.ErrorIs(t, second(f.Create(f.ctx, name, options)), streambed.ErrExists)
			require.Equal(t, info, f.use(name, streambed.CreateOptions{ContentType: "other", Entries: entries("x")}))
			require.Equal(t, "a b", f.all())
		})
		require.ErrorIs(t, second(f.Create(f.ctx, workflow("w", "r"), options)), streambed.ErrInvalid)
	}},
}
