package storetest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// streamCalls makes every call that takes a stream's id, Delete aside, and returns their errors.
func (f *fixture) streamCalls() map[string]error {
	ctx, id, read := f.ctx, f.id, streambed.ReadRequest{Stream: f.id}
	return map[string]error{
		"Append":           f.refusal("p", 1, 0, "a"),
		"Describe":         second(f.Describe(ctx, id)),
		"DescribeProducer": second(f.DescribeProducer(ctx, id, "p")),
		"Read":             second(f.Read(ctx, read)),
		"Follow":           f.followError(read),
		"Truncate":         f.Truncate(ctx, id, 0),
		"CloseStream":      f.CloseStream(ctx, id, streambed.Completed),
		"Stage":            f.Stage(ctx, id, task("r", 1), protocol.Effects{}),
		"Promote":          second(f.Promote(ctx, id, task("r", 1))),
		"Drop":             f.Drop(ctx, id, task("r", 1)),
		"Look":             second(f.Look(ctx, protocol.LookRequest{Stream: id, Run: "r"})),
		"AwaitRun":         second(f.AwaitRun(ctx, protocol.RunRequest{Stream: id})),
		"BeginRun":         f.BeginRun(ctx, id, 0, "r", nil),
		"Digests":          second(f.Digests(ctx, id, 0)),
		"Reconcile":        f.Reconcile(ctx, id, 0, streambed.Completed),
		"Runs":             second(f.Runs(ctx, id, "", 1)),
		"RollBack":         f.RollBack(ctx, id, protocol.Rollback{To: streambed.Progress{Run: "r"}}),
		"Review":           f.Review(ctx, id, protocol.Review{}),
	}
}

func (f *fixture) everyCall() map[string]error {
	errs := f.streamCalls()
	errs["Create"] = second(f.Create(f.ctx, fixtureName, streambed.CreateOptions{}))
	errs["Lookup"] = second(f.Lookup(f.ctx, fixtureName))
	errs["List"] = second(f.List(f.ctx, streambed.ListRequest{}))
	errs["Pending"] = second(f.Pending(f.ctx, streambed.StreamID{}))
	errs["DueForReview"] = second(f.DueForReview(f.ctx, protocol.DueRequest{Now: time.Now()}))
	errs["Delete"] = f.Delete(f.ctx, f.id)
	return errs
}

func requireAll(t *testing.T, errs map[string]error, want error) {
	t.Helper()
	for method, err := range errs {
		require.ErrorIs(t, err, want, method)
	}
}

var lifecycleChecks = []check{
	{"TruncateHidesAtOnce", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "x:a x:b y:c x:d")
		f.ok(f.Truncate(f.ctx, f.id, 2))
		f.andReopened(func() {
			for _, upTo := range []int64{-1, 0, 2} {
				f.ok(f.Truncate(f.ctx, f.id, upTo))
			}
			require.Equal(t, &streambed.BeyondEndError{Offset: 5, End: 4}, as[*streambed.BeyondEndError](t, f.Truncate(f.ctx, f.id, 5)))
			require.EqualValues(t, 2, f.info().Base)
			require.EqualValues(t, 2, f.pages(streambed.ReadRequest{})[0].Base)
			for _, start := range []streambed.Start{streambed.Beginning(), streambed.After(f.at(2)), streambed.Last(9)} {
				require.Equal(t, "c d", f.from(start))
				require.Equal(t, "d", f.from(start, "x"))
			}
			for _, start := range []streambed.Start{streambed.At(1), streambed.After(f.at(1))} {
				require.Equal(t, &streambed.TruncatedError{Offset: 1, Base: 2}, as[*streambed.TruncatedError](t, f.readError(start)))
			}
		})
	}},
	{"OffsetsOutliveTheirRecords", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a b")
		f.ok(f.Truncate(f.ctx, f.id, 2))
		f.reopen()
		require.Empty(t, f.all())
		require.Equal(t, f.at(3), f.put("p", 1, 2, "c"))
		require.Equal(t, "c", f.all())
	}},
	{"TruncationSkipsNothingInSilence", func(t *testing.T, f *fixture) {
		live := f.follow(f.ctx, streambed.ReadRequest{Limit: 1})
		f.put("p", 1, 0, "a b c")
		f.ok(f.Truncate(f.ctx, f.id, 2))
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed))
		// A store that reads ahead may have fetched records before they were truncated.
		for next := int64(0); ; {
			page, err, _ := live.next()
			if err != nil {
				require.Equal(t, &streambed.TruncatedError{Offset: next, Base: 2}, as[*streambed.TruncatedError](t, err))
				return
			}
			for _, r := range page.Records {
				require.Equal(t, next, r.Offset)
				next++
			}
			if page.Closed != "" {
				require.EqualValues(t, 3, next)
				return
			}
		}
	}},
	{"AClosedStreamKeepsItsFirstOutcome", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a b")
		for _, outcome := range []streambed.Outcome{"", "bored"} {
			require.ErrorIs(t, f.CloseStream(f.ctx, f.id, outcome), streambed.ErrInvalid)
		}
		f.ok(f.CloseStream(f.ctx, f.id, streambed.TimedOut))
		f.andReopened(func() {
			f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed))
			require.Equal(t, streambed.TimedOut, f.create(fixtureName).Closed)
			require.ErrorIs(t, f.refusal("q", 1, 0, "c"), streambed.ErrStreamClosed)
			pages := f.pages(streambed.ReadRequest{Limit: 1})
			require.Empty(t, pages[0].Closed)
			require.Equal(t, streambed.TimedOut, pages[len(pages)-1].Closed)
		})
	}},
	{"NoSuchStream", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		f.ok(f.Delete(f.ctx, f.id))
		f.andReopened(func() { requireAll(t, f.streamCalls(), streambed.ErrNotFound) })
		f.id = streambed.StreamID{0: 0xff, 15: 0xff}
		requireAll(t, f.streamCalls(), streambed.ErrNotFound)
		f.ok(f.Delete(f.ctx, f.id))
	}},
	{"UseAfterClose", func(t *testing.T, f *fixture) {
		f.ok(f.Close())
		requireAll(t, f.everyCall(), streambed.ErrStoreClosed)
		f.reopen()
		require.Zero(t, f.info().End)
	}},
	{"AnEndedContext", func(t *testing.T, f *fixture) {
		ended := *f
		var cancel func()
		ended.ctx, cancel = context.WithCancel(f.ctx)
		cancel()
		requireAll(t, ended.everyCall(), context.Canceled)
	}},
}
