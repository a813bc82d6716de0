package fuzz

import (
	"fmt"
	"math"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// request is the next append of some producer, without its entries.
func (x *offsetsTrial) request() streambed.AppendRequest {
	producer := offsetsPick(x, "p", "p", "q", fmt.Sprint(x.run, "/activity"), "0/activity")
	stands := x.m.producer(producer)
	return streambed.AppendRequest{Stream: x.m.id, Producer: producer, Attempt: max(stands.Attempt, 1), Sequence: stands.Next}
}

func (x *offsetsTrial) send(req streambed.AppendRequest) {
	base := x.m.base
	last, want := x.m.append(req)
	cursor, err := x.Append(x.ctx, req)
	switch {
	case x.fails(want, err):
	case len(req.Entries) == 0:
		require.Equal(x.t, x.m.latest(), cursor)
	case last >= base || cursor.Offset > last+1: // The cursor of a truncated repeat may be early.
		require.Equal(x.t, x.m.at(last+1), cursor)
	}
	stands, err := x.DescribeProducer(x.ctx, x.m.id, req.Producer)
	x.ok(err)
	require.Equal(x.t, x.m.producer(req.Producer), stands)
}

func (x *offsetsTrial) append() {
	req := x.request()
	if x.oneIn(8) && req.Attempt < math.MaxInt64 {
		req.Attempt, req.Sequence = req.Attempt+1, 0
		if x.oneIn(3) {
			x.send(req)
			return
		}
	}
	if after := x.keptCursor(); after.Stream == req.Stream && x.oneIn(4) {
		req.After = after
	}
	req.Entries = x.batch()
	x.send(req)
}

// burst writes enough small segments for a merge; the larger ones make it due at once.
func (x *offsetsTrial) burst() {
	req, size, labels := x.request(), offsetsPick(x, 0, 0, 0, 7<<10), x.number(256)
	for i := range 10 + size>>9 {
		req.Entries, req.Sequence = x.sized(1, size, labels+i), x.m.producer(req.Producer).Next
		x.send(req)
		x.compareInfo()
	}
}

// retry sends again some of what an attempt wrote: batched otherwise, perhaps changed, perhaps with more.
func (x *offsetsTrial) retry() {
	req := x.request()
	written := x.m.written[req.Producer]
	if len(written) == 0 {
		return
	}
	written = written[len(written)-1-x.number(len(written)):]
	req.Sequence = written[0].Sequence
	for _, r := range written[:min(len(written), 1+x.number(6))] {
		req.Entries = append(req.Entries, r.Entry)
	}
	switch x.number(6) {
	case 1:
		req.Entries[x.number(len(req.Entries))].Body = []byte("other")
	case 2:
		req.Entries = append(req.Entries, x.batch()...)
	}
	x.send(req)
}

func (x *offsetsTrial) appendAnyhow() {
	req := x.request()
	req.Attempt = offsetsPick(x, req.Attempt, req.Attempt, req.Attempt-1, -1, math.MaxInt64)
	req.Sequence = offsetsPick(x, req.Sequence+1, 0, x.offset())
	req.Entries = x.batch()
	x.send(req)
}

func (x *offsetsTrial) truncate() {
	upTo := x.offset()
	x.fails(x.m.truncate(upTo), x.Truncate(x.ctx, x.m.id, upTo))
}

// tidyUntil allows a few passes, since the engine's own can overtake one and void it.
func (x *offsetsTrial) tidyUntil(what string, done func() bool) {
	for passes := 0; !done(); passes++ {
		require.Less(x.t, passes, 10, what)
		x.ok(x.Tidy(x.ctx))
	}
}

func (x *offsetsTrial) tidy() {
	x.ok(x.Tidy(x.ctx))
	// A follower keeps records in memory that are gone from the disk.
	if m := x.m; m.base == m.end && m.end > 0 && len(m.runs) == 0 && !m.mayHold && x.follower == nil {
		x.tidyUntil("with no run to pin them, truncated records are reclaimed", func() bool {
			_, err := x.Read(x.ctx, streambed.ReadRequest{Stream: m.id, Start: streambed.At(m.end - 1), Pinned: true})
			return err != nil && x.fails(m.refusal(m.at(m.end-1)), err)
		})
	}
}

// reconcile closes the stream, which makes a merge due, and mostly opens it again.
func (x *offsetsTrial) reconcile() {
	set := func(outcome streambed.Outcome) {
		x.fails(x.m.reconcile(outcome), x.Reconcile(x.ctx, x.m.id, x.info().Generation, outcome))
	}
	if x.m.closed == "" {
		set(streambed.Failed)
		if x.tidy(); x.oneIn(8) {
			return
		}
	}
	set("")
}

func (x *offsetsTrial) info() streambed.Info {
	info, err := x.Describe(x.ctx, x.m.id)
	x.ok(err)
	return info
}

func (x *offsetsTrial) compareInfo() {
	m := x.m
	if m.policy.MaxBytes > 0 {
		x.tidyUntil("the policy on bytes is applied", func() bool { return x.info().Base >= m.base })
	}
	type facts struct {
		base, end, runFrom int64
		latest             streambed.Cursor
		closed             streambed.Outcome
		policy             streambed.Policy
		run, watcher       string
		stages             int
	}
	want := facts{m.base, m.end, m.nextFrom, m.latest(), m.closed, m.policy, "", "", len(m.stages)}
	if m.live != nil {
		want.run, want.runFrom = m.live.ID, m.live.From
	}
	if m.reader != nil {
		want.watcher = m.live.ID
	}
	info := x.info()
	if got := (facts{info.Base, info.End, info.RunFrom, info.Latest, info.Closed, info.Policy, info.Run, info.Watcher, len(info.Stages)}); got != want {
		require.Equal(x.t, want, got)
	}
}

// Random operations seldom put a producer's records from before and after it is forgotten in one segment.
func TestOffsetsOfAForgottenProducerAreNotItsRepeats(t *testing.T) {
	x := &offsetsTrial{offsetsStore: new(offsetsStore), t: t, ctx: t.Context()}
	x.open(vfs.NewCrashableMem())
	defer func() { x.ok(x.close()) }()
	x.create()
	req := streambed.AppendRequest{Stream: x.m.id, Producer: "gone/activity", Attempt: 1}
	for req.Sequence = range int64(10) {
		req.Entries = x.batch()
		x.send(req)
	}
	x.m.forget("gone")
	x.ok(x.Review(x.ctx, x.m.id, protocol.Review{Forget: []string{"gone"}}))
	req.Sequence, req.Entries = 0, x.batch()
	x.send(req)
	x.reconcile()
	x.send(req)
}
