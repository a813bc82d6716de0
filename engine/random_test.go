package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// A trial does the same random things to the engine and to its model.
type trial struct {
	*rig
	model
	random   *rand.Rand
	unfollow func()
	tasks    int64
	// run is watching from floor, if it is set. shown are the wakes that runs can replay to.
	run   string
	floor int64
	shown []shownRange
}

type shownRange struct {
	from int64
	wake streambed.Wake
}

func TestRandomOperationsMatchTheModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			x := &trial{rig: newRig(t, vfs.NewMem()), random: rand.New(rand.NewPCG(seed, 0))}
			x.id = x.stream
			often, rare := []func(){x.write, x.write, x.write, x.repeat, x.compare}, []func(){
				x.publish, x.truncate, x.watchOrEnd, x.replay, x.toggleTail, x.reopen, x.settle,
				func() { x.tidy(x.ctx, time.Now()) },
			}
			for range 700 {
				if x.random.IntN(6) == 0 {
					pick(x, rare...)()
				} else {
					pick(x, often...)()
				}
			}
		})
	}
}

func pick[T any](x *trial, choices ...T) T { return choices[x.random.IntN(len(choices))] }

func (x *trial) entries() []streambed.Entry {
	count, size := 1+x.random.IntN(3), 1
	switch x.random.IntN(100) {
	case 0:
		count = 600
	case 1, 2:
		size = 70 << 10
	}
	entries := make([]streambed.Entry, count)
	for i := range entries {
		entries[i] = streambed.Entry{
			Topic: pick(x, "a", "a", "a", "a", "b", "b", "c"), Metadata: pick[streambed.Metadata](x, "", "m"),
			Body: fmt.Append(nil, x.random.Uint32(), strings.Repeat(".", size)),
		}
	}
	return entries
}

func (x *trial) send(producer string, attempt int64, sequence int, entries []streambed.Entry) (streambed.Cursor, error) {
	return x.Append(x.ctx, streambed.AppendRequest{Stream: x.stream, Producer: producer, Attempt: attempt, Sequence: int64(sequence), Entries: entries})
}

func (x *trial) write() {
	producer, entries := pick(x, "p", "p", "q", "r"), x.entries()
	attempt, records := x.written(producer)
	if attempt == 0 || x.random.IntN(30) == 0 {
		attempt, records = attempt+1, nil
	}
	cursor, err := x.send(producer, attempt, len(records), entries)
	x.ok(err)
	x.add(producer, attempt, entries)
	require.Equal(x.t, x.end, cursor.Offset)
}

func (x *trial) repeat() {
	attempt, records := x.written(pick(x, "p", "q", "r"))
	if len(records) == 0 {
		return
	}
	first := x.random.IntN(len(records))
	records = records[first:min(len(records), first+1+x.random.IntN(6))]
	var entries []streambed.Entry
	for _, r := range records {
		entries = append(entries, r.Entry)
	}
	last := records[len(records)-1]
	cursor, err := x.send(last.Producer, attempt, first, entries)
	x.ok(err)
	if require.LessOrEqual(x.t, cursor.Offset, last.Offset+1); last.Offset >= x.base {
		require.Equal(x.t, last.Cursor(x.stream), cursor)
		entries[len(entries)-1].Body = nil
		require.Equal(x.t, &streambed.ConflictError{Producer: last.Producer, Attempt: attempt, Sequence: last.Sequence, Offset: last.Offset},
			second(x.send(last.Producer, attempt, first, entries)))
	}
}

func (x *trial) task() streambed.Task {
	x.tasks++
	return streambed.Task{ID: fmt.Sprint(x.tasks), Run: x.run + "run", Started: x.tasks}
}

func (x *trial) publish() {
	task, effects := x.task(), streambed.Effects{Entries: x.entries()}
	x.ok(x.Stage(x.ctx, x.stream, task, effects))
	pick(x, x.write, x.compare, x.reopen)()
	if x.random.IntN(3) == 0 {
		x.ok(x.Drop(x.ctx, x.stream, task))
		return
	}
	x.ok(x.commit(task, effects))
	x.add("", 1, effects.Entries)
}

func (x *trial) truncate() {
	x.base += x.random.Int64N(x.end-x.base+1) / pick[int64](x, 1, 4, 16)
	x.ok(x.Truncate(x.ctx, x.stream, x.base))
}

func (x *trial) toggleTail() {
	if x.unfollow == nil {
		x.unfollow = x.stall()
	} else {
		x.unfollow()
		x.unfollow = nil
	}
}

func (x *trial) watchOrEnd() {
	if x.run == "" {
		start := streambed.Last(x.random.Int64N(9))
		x.run, x.floor = fmt.Sprint(x.tasks), x.resolve(start, nil).Offset
		x.ok(x.commit(x.task(), streambed.Effects{Watch: &streambed.Watch{Readers: []streambed.Reader{{Start: start}}}}))
		return
	}
	wake, err := x.NextWake(x.ctx, streambed.WakeRequest{Stream: x.stream, Run: x.run + "run", Now: true})
	if x.ok(err); x.floor < x.end {
		require.Equal(x.t, []int64{x.floor, x.end}, []int64{wake.Places[0].From.Offset, wake.At.Offset})
		x.shown = append(x.shown, shownRange{x.floor, wake})
	}
	x.ok(x.EndWatch(x.ctx, x.stream, x.run+"run"))
	x.run = ""
}

func (x *trial) replay() {
	for _, shown := range x.shown {
		from := streambed.Cursor{Stream: x.stream, Offset: shown.from}
		want := slices.DeleteFunc(x.after(from, nil), func(r streambed.Record) bool { return r.Offset >= shown.wake.At.Offset })
		for len(want) > 0 {
			page, err := x.Read(x.ctx, streambed.ReadRequest{Stream: x.stream, Start: streambed.After(from), Pinned: true, Limit: len(want)})
			x.ok(err)
			x.requireSame(want[:len(page.Records)], page.Records)
			want, from = want[len(page.Records):], page.Next
		}
		digests, err := x.Digests(x.ctx, x.stream, shown.wake.At.Offset)
		x.ok(err)
		require.Equal(x.t, shown.wake.Digest, digests[0])
	}
}

func (x *trial) compare() {
	req := streambed.ReadRequest{Topics: pick(x, nil, nil, []string{"c"}, []string{"b", "c"}), Limit: pick(x, 0, 0, 100, 7)}
	req.Start = pick(x, streambed.Beginning(), streambed.At(x.random.Int64N(x.end+1)), streambed.Last(x.random.Int64N(20)))
	if len(x.history) > 0 && x.random.IntN(2) == 0 {
		recent := pick(x, x.history[max(len(x.history)-30, 0):]...)
		req.Start = streambed.After(recent.Cursor(x.stream))
	}
	records, err := x.records(req)
	if from := x.resolve(req.Start, req.Topics); from.Offset < x.base {
		require.Equal(x.t, &streambed.TruncatedError{Offset: from.Offset, Base: x.base}, err)
	} else {
		x.ok(err)
		x.requireSame(x.after(from, req.Topics), records)
	}
}

func (x *trial) requireSame(want, got []streambed.Record) {
	x.t.Helper()
	require.Equal(x.t, len(want), len(got))
	for i, r := range got {
		r.Time = time.Time{}
		require.Equal(x.t, want[i], r)
	}
}
