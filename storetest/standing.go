package storetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// fold applies records and notices to those that a reader holds, as the docs tell it to.
func fold(held, records []streambed.Record) []streambed.Record {
	for _, r := range records {
		if r.Kind == streambed.Superseded {
			held = slices.DeleteFunc(held, func(old streambed.Record) bool { return old.Producer == r.Producer && old.Offset >= r.From })
		} else if !r.Kind.IsNotice() {
			held = append(held, r)
		}
	}
	return held
}

// A retrier writes to the fixture's stream at random, as three producers and a workflow that are all retried.
type retrier struct {
	*fixture
	random    *rand.Rand
	producers [3]streambed.ProducerInfo
	run       int
	tasks     int64
	written   int
}

func (w *retrier) words(n int) string {
	list := make([]string, n)
	for i := range list {
		w.written++
		list[i] = fmt.Sprintf("%c:%d", 'x'+w.random.IntN(2), w.written)
	}
	return strings.Join(list, " ")
}

func (w *retrier) step() {
	i, n := w.random.IntN(len(w.producers)), 1+w.random.IntN(4)
	p := &w.producers[i]
	switch choice := w.random.IntN(10); {
	case choice == 0 && w.tasks > 0:
		w.begin(fmt.Sprint("run", w.run+1), retryOf(fmt.Sprint("run", w.run)))
		w.run, w.tasks = w.run+1, 0
		return
	case choice < 2:
		w.tasks++
		w.commit(task(fmt.Sprint("run", w.run), w.tasks), publish(w.words(n)))
		return
	case p.Attempt == 0:
		p.Attempt = 1
	case choice == 5:
		// This retry keeps the records before a checkpoint.
		p.Attempt, p.Next = p.Attempt+1, 0
		keep := w.random.Int64N(w.info().End + 1)
		w.ok(second(w.BeginAttempt(w.ctx, protocol.AttemptRequest{Stream: w.id, Producer: fmt.Sprint("p", i), Attempt: p.Attempt, Keep: keep})))
	case choice < 5:
		// A retry may write nothing.
		p.Attempt, p.Next, n = p.Attempt+1, 0, n-1
	}
	w.put(fmt.Sprint("p", i), p.Attempt, p.Next, w.words(n))
	p.Next += int64(n)
}

// A standingReader skips superseded records, and takes one page at a time.
type standingReader struct {
	req  streambed.ReadRequest
	held []streambed.Record
}

// read takes a page, and checks that it has nothing that is superseded. It reports whether there is more.
func (r *standingReader) read(f *fixture, standing []streambed.Record) bool {
	page, err := f.Read(f.ctx, r.req)
	f.ok(err)
	for _, record := range page.Records {
		stands := slices.ContainsFunc(standing, func(s streambed.Record) bool { return s.Offset == record.Offset })
		require.True(f.t, stands || record.Kind.IsNotice(), "offset %d is superseded", record.Offset)
	}
	r.held, r.req.Start = fold(r.held, page.Records), r.req.Start.After(page.Next)
	return page.More
}

func checkStandingFolds(f *fixture, seed uint64) {
	f.id = f.create(streambed.Name{Namespace: "fixture", ID: fmt.Sprint("seed", seed)}).ID
	w := &retrier{fixture: f, random: rand.New(rand.NewPCG(seed, 0))}
	plain := func(topics []string) []streambed.Record {
		return fold(nil, f.records(streambed.ReadRequest{Topics: topics}))
	}
	var readers []*standingReader
	followers := map[*follower][]string{}
	for step := range 60 {
		w.step()
		if step%6 == 0 {
			req := streambed.ReadRequest{Stream: f.id, Start: streambed.Beginning().SkipSuperseded(), Limit: w.random.IntN(5)}
			req.Topics = [][]string{nil, nil, {"x"}}[w.random.IntN(3)]
			readers = append(readers, &standingReader{req: req})
			// A store may serve a stream that is followed from memory, so some seeds have no follower.
			if seed%2 == 0 {
				followers[f.follow(f.ctx, req)] = req.Topics
			}
		}
		readers[w.random.IntN(len(readers))].read(f, plain(nil))
	}
	f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed))
	standing := plain(nil)
	for _, r := range readers {
		for more := true; more; {
			more = r.read(f, standing)
		}
		want := plain(r.req.Topics)
		require.Equal(f.t, words(want), words(r.held), "seed %d, %+v", seed, r.req)

		n := w.random.IntN(len(want) + 2)
		r.req.Start = streambed.Last(int64(n)).SkipSuperseded()
		require.Equal(f.t, words(want[max(len(want)-n, 0):]), words(fold(nil, f.records(r.req))), "seed %d, %+v", seed, r.req)
	}
	for live, topics := range followers {
		live.rest()
		require.Equal(f.t, words(plain(topics)), words(fold(nil, live.records)), "seed %d", seed)
	}
}

var standingChecks = []check{
	{"OneAnswerAfterTwentyRetries", func(t *testing.T, f *fixture) {
		for attempt := range int64(20) {
			f.put("p", attempt+1, 0, strings.Repeat("draft ", 300))
		}
		f.put("p", 21, 0, "a b")
		start := streambed.Beginning().SkipSuperseded()
		f.andReopened(func() {
			pages := f.pages(streambed.ReadRequest{Start: start})
			require.Len(t, pages, 1, "what is left out takes no room in a page")
			require.Equal(t, "a b", words(pages[0].Records))
		})
		live := f.follow(f.ctx, streambed.ReadRequest{Start: start})
		require.Equal(t, "a b", live.take(2))
		f.put("p", 22, 0, "c")
		require.Equal(t, "!p22 c", live.take(2))
	}},
	{"ANoticeComesIfTheReaderMayHoldItsRecords", func(t *testing.T, f *fixture) {
		f.supersede()
		f.andReopened(func() {
			require.Equal(t, "g h", f.from(streambed.Beginning().SkipSuperseded()))
			require.Equal(t, "h", f.from(streambed.Beginning().SkipSuperseded(), "x"))
			require.Equal(t, "!p2 g h", f.from(streambed.At(2).SkipSuperseded()))
			require.Equal(t, "!p2 !q4 g h", f.from(streambed.After(f.at(3)).SkipSuperseded()))
		})
	}},
	{"LastCountsWhatStands", func(t *testing.T, f *fixture) {
		f.put("q", 1, 0, "x:a y:b x:c")
		f.put("p", 1, 0, "x:draft x:draft x:draft x:draft")
		f.put("p", 2, 0, "x:d")
		for n, want := range map[int64]string{0: "", 1: "!p2 d", 2: "c d", 3: "b c d", 5: "a b c d", math.MaxInt64: "a b c d"} {
			require.Equal(t, want, f.from(streambed.Last(n).SkipSuperseded()), "the last %d", n)
		}
		require.Equal(t, "a c d", f.from(streambed.Last(3).SkipSuperseded(), "x"))
	}},
	{"AnAbortedNoticeComesAndTakesNothingBack", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "draft")
		f.put("p", 2, 0, "partial")
		f.ok(f.Resolve(f.ctx, f.id, []protocol.Verdict{{Producer: "p", Outcome: streambed.Failed}}))
		f.andReopened(func() {
			records := f.records(streambed.ReadRequest{Start: streambed.Beginning().SkipSuperseded()})
			require.Len(t, records, 2)
			require.Equal(t, "partial", words(records[:1]))
			require.Equal(t, streambed.Failed, records[1].Outcome())
		})
	}},
	{"GoesOnAfterAGap", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a b")
		f.put("p", 2, 0, "c")
		f.ok(f.Truncate(f.ctx, f.id, 1))
		require.ErrorAs(t, f.readError(streambed.At(0).SkipSuperseded()), new(*streambed.TruncatedError))
		records := f.records(streambed.ReadRequest{Start: streambed.At(0).SkipSuperseded().SkipTruncated()})
		require.Equal(t, streambed.Gap, records[0].Kind)
		require.Equal(t, "!p2 c", words(records[1:]))
	}},
	{"AsOfIgnoresLaterNotices", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.put("p", 2, 0, "b")
		f.put("p", 3, 0, "c")
		for asOf, want := range map[int64]string{1: "b !p3 c", 2: "c", math.MaxInt64: "c"} {
			require.Equal(t, want, words(f.records(streambed.ReadRequest{Start: streambed.Beginning().SkipSuperseded(), AsOf: asOf})))
		}
		require.ErrorIs(t, second(f.Read(f.ctx, streambed.ReadRequest{Stream: f.id, AsOf: -1})), streambed.ErrInvalid)
	}},
	{"AFollowerHearsThatItHasCaughtUp", func(t *testing.T, f *fixture) {
		f.put("q", 1, 0, "a")
		f.put("p", 1, 0, "draft draft")
		f.put("p", 2, 0, "")
		for page, err := range f.Follow(f.ctx, streambed.ReadRequest{Stream: f.id, Start: streambed.Beginning().SkipSuperseded(), Limit: 1}) {
			f.ok(err)
			require.NotContains(t, words(page.Records), "draft")
			if !page.More {
				break
			}
		}
	}},
	{"FoldsAsAPlainReadDoes", func(_ *testing.T, f *fixture) {
		for seed := range uint64(6) {
			checkStandingFolds(f, seed)
		}
	}},
}
