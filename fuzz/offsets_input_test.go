package fuzz

import (
	"math"
	"strconv"
	"time"

	"github.com/streambed/streambed"
)

// number takes a number below n from the input, or 0 once that is spent.
func (x *offsetsTrial) number(n int) int {
	v := 0
	for span := n - 1; span > 0 && len(x.input) > 0; span >>= 8 {
		v, x.input = v<<8|int(x.input[0]), x.input[1:]
	}
	return v % n
}

func (x *offsetsTrial) oneIn(n int) bool { return x.number(n) == n-1 }

func offsetsPick[T any](x *offsetsTrial, choices ...T) T { return choices[x.number(len(choices))] }

// offset is anywhere in the stream, at one of its edges, or far outside it.
func (x *offsetsTrial) offset() int64 {
	m := x.m
	switch x.number(8) {
	case 0, 1, 2:
		return m.base + int64(x.number(int(m.end-m.base)+1))
	case 3:
		return int64(x.number(int(m.end) + 1))
	case 4, 5, 6:
		return offsetsPick(x, m.base, m.end, 0) + offsetsPick[int64](x, 0, 1, -1)
	}
	return offsetsPick[int64](x, math.MaxInt64, math.MaxInt64-1, math.MinInt64, 1<<32, 1<<62, -1<<32, math.MaxInt64-streambed.MaxBatchRecords)
}

// cursor is one that a reader could have been given.
func (x *offsetsTrial) cursor() streambed.Cursor {
	log := x.m.log
	if len(log) == 0 {
		return x.m.at(0)
	}
	return log[len(log)-1-x.number(min(len(log), offsetsPick(x, 4, 30, len(log))))].Cursor(x.m.id)
}

func (x *offsetsTrial) start() (start streambed.Start) {
	switch x.number(8) {
	case 1, 2:
		start = streambed.At(x.offset())
	case 3:
		start = streambed.Last(int64(x.number(12)))
	case 4:
		start = streambed.Last(x.offset())
	case 5:
		start = streambed.After(x.cursor())
	case 6:
		start = streambed.After(x.keptCursor())
	case 7:
		start = streambed.After(streambed.Cursor{
			Stream: offsetsPick(x, x.m.id, x.m.id, streambed.StreamID{1}), Offset: x.offset(), Notices: offsetsPick[int64](x, 0, 1, 2, -1, math.MaxInt64),
		})
	}
	start.Skip = x.oneIn(4)
	return start
}

func offsetsNegative(start streambed.Start) bool {
	return start.N < 0 || start.Cursor.Offset < 0 || start.Cursor.Notices < 0
}

func (x *offsetsTrial) topics() []string {
	return offsetsPick(x, nil, nil, []string{"a"}, []string{"c"}, []string{"b", "c"}, []string{"absent"})
}

func (x *offsetsTrial) policy() streambed.Policy {
	switch x.number(12) {
	case 1:
		return streambed.Policy{MaxRecords: offsetsPick[int64](x, 1, 5, 40, math.MaxInt64)}
	case 2:
		return streambed.Policy{MaxBytes: offsetsPick[int64](x, 1, 50, 20<<10, math.MaxInt64)}
	case 3:
		return streambed.Policy{MaxRecords: 30, MaxBytes: 100, MaxAge: offsetsPick(x, time.Hour, math.MaxInt64)}
	}
	return streambed.Policy{}
}

// batch is mostly a few small entries, and now and then enough to span segments.
func (x *offsetsTrial) batch() []streambed.Entry {
	shape := x.number(256)
	count, size := 1+shape%3, 0
	switch {
	case shape == 255 && x.m.end < 1000:
		count = offsetsPick(x, 600, 600, 600, 4097)
	case shape >= 250:
		size = 70 << 10
	case shape >= 235:
		size = 2500
	}
	return x.sized(count, size, x.number(256))
}

func (x *offsetsTrial) sized(count, size, labels int) []streambed.Entry {
	entries := make([]streambed.Entry, count)
	for i := range entries {
		x.entries++
		label := (labels + i*(labels>>4)) % 16
		entries[i] = streambed.Entry{Topic: "aaaaaaaaaabbbbcc"[label : label+1], Body: strconv.AppendInt(make([]byte, size, size+8), int64(x.entries), 10)}
		if label%5 == 4 {
			entries[i].Metadata = "m"
		} else if label == 13 {
			entries[i].Kind, entries[i].Body = streambed.Finish, nil
		}
	}
	return entries
}
