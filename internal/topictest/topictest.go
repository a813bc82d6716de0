// Package topictest checks on a real store that reading a rare topic costs what that topic has. It counts keys read, not time.
package topictest

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

const (
	// turnRecords is one segment that is too large to merge. Each has a topic of its own.
	turnRecords = 512
	// maxKeys is what any use of the rare topic may read. The streams have hundreds of segments.
	maxKeys = 40
)

// Name is that of the stream which the functions here fill and read.
var Name = streambed.Name{ID: "turns"}

var rare = []string{"rare"}

// turn returns the entries of one of so many turns. The second, the middle and the twentieth from last start with a rare record.
func turn(n, turns int) []streambed.Entry {
	entries := slices.Repeat([]streambed.Entry{{Topic: fmt.Sprint("turn ", n), Body: []byte("token")}}, turnRecords)
	if slices.Contains(rareOffsets(turns), int64(n*turnRecords)) {
		entries[0].Topic = rare[0]
	}
	return entries
}

func rareOffsets(turns int) []int64 {
	return []int64{turnRecords, int64(turns / 2 * turnRecords), int64((turns - 20) * turnRecords)}
}

// Fill writes the stream.
func Fill(t *testing.T, store streambed.Store, turns int) {
	info, err := store.Create(t.Context(), Name, streambed.CreateOptions{})
	require.NoError(t, err)
	for n := range turns {
		_, err := store.Write(t.Context(), streambed.WriteRequest{Stream: info.ID, Entries: turn(n, turns)})
		require.NoError(t, err)
	}
}

// Format1 returns the stream's keys as the first release left them: with no index, and in no list of work.
func Format1(turns int) (writes []index.Write) {
	id := streambed.StreamID{1}
	var sum segment.Sum
	for n := range turns {
		var records []streambed.Record
		for i, entry := range turn(n, turns) {
			offset := int64(n*turnRecords + i)
			records = append(records, streambed.Record{Entry: entry, Offset: offset, Attempt: 1, Sequence: offset, Time: time.UnixMilli(1)})
		}
		key := binary.BigEndian.AppendUint64(index.Segments(id).Lo, uint64((n+1)*turnRecords))
		writes = append(writes, index.Write{Key: key, Value: segment.Append(nil, id, sum, records, segment.Fast)})
		sum = sum.Add(records)
	}
	head := fmt.Appendf(nil, `{"name":{"id":%q},"created":1,"end":%d,"digest":"%d","bytes":%d,"newest":1}`, Name.ID, turns*turnRecords, sum.Digest, sum.Bytes)
	return append(writes,
		index.Write{Key: append(index.StreamSpan(id).Lo, 'h'), Value: head},
		index.Write{Key: []byte("n\x00\x01\x00\x01" + Name.ID + "\x00\x01\x00\x01\x00\x01"), Value: id[:]})
}

// A Reader uses the stream through a backend, and counts the keys read.
type Reader struct {
	core.Methods
	t     *testing.T
	id    streambed.StreamID
	turns int
	keys  *atomic.Int64
}

// NewReader returns a reader of a stream with so many turns.
func NewReader(t *testing.T, backend core.Backend, turns int) Reader {
	keys := new(atomic.Int64)
	methods := core.NewMethods(countingBackend{backend, keys})
	info, err := methods.Lookup(t.Context(), Name)
	require.NoError(t, err)
	return Reader{methods, t, info.ID, turns, keys}
}

func (r Reader) follow(start streambed.Start, topics []string) (offsets []int64) {
	for page, err := range r.Follow(r.t.Context(), streambed.ReadRequest{Stream: r.id, Start: start, Topics: topics}) {
		require.NoError(r.t, err)
		for _, record := range page.Records {
			offsets = append(offsets, record.Offset)
		}
		if !page.More {
			break
		}
	}
	return offsets
}

// AwaitIndex reads the rare topic, which must be whole every time, until that is cheap.
func (r Reader) AwaitIndex() {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		r.keys.Store(0)
		var offsets []int64
		for page := (streambed.Page{More: true}); page.More; {
			var err error
			page, err = r.Read(r.t.Context(), streambed.ReadRequest{Stream: r.id, Start: streambed.After(page.Next), Topics: rare})
			require.NoError(r.t, err)
			for _, record := range page.Records {
				offsets = append(offsets, record.Offset)
			}
		}
		require.Equal(r.t, rareOffsets(r.turns), offsets)
		if r.keys.Load() <= maxKeys {
			return
		}
		require.False(r.t, time.Now().After(deadline), "a read of the rare topic still takes %d keys", r.keys.Load())
	}
}

// RequireCheap checks each way in which a topic is read or searched.
func (r Reader) RequireCheap() {
	t, ctx, offsets := r.t, r.t.Context(), rareOffsets(r.turns)
	cheap := func(what string, use func()) {
		r.keys.Store(0)
		use()
		t.Logf("%s: %d keys", what, r.keys.Load())
		require.Positive(t, r.keys.Load(), what)
		require.LessOrEqual(t, r.keys.Load(), int64(maxKeys), what)
	}
	commit := func(started int64, effects protocol.Effects) {
		task := streambed.Task{ID: fmt.Sprint(started), Run: "run", Started: started}
		require.NoError(t, r.Stage(ctx, r.id, task, effects))
		_, err := r.Promote(ctx, r.id, task)
		require.NoError(t, err)
	}
	place := func(reader protocol.RunReader) int64 {
		reader.Topics = rare
		view, err := r.Look(ctx, protocol.LookRequest{Stream: r.id, Run: "run", Readers: []protocol.RunReader{reader}})
		require.NoError(t, err)
		return view.Places[0].From.Offset
	}
	afterFirst := streambed.Cursor{Stream: r.id, Offset: offsets[0] + 1}

	cheap("a subscriber", func() { require.Equal(t, offsets, r.follow(streambed.Beginning(), rare)) })
	cheap("one turn", func() { require.Len(t, r.follow(streambed.Beginning(), []string{"turn 100"}), turnRecords) })
	cheap("a topic with no record", func() { require.Empty(t, r.follow(streambed.Beginning(), []string{"none"})) })
	cheap("the last two", func() { require.Equal(t, offsets[1:], r.follow(streambed.Last(2), rare)) })
	cheap("the last two that stand", func() { require.Equal(t, offsets[1:], r.follow(streambed.Last(2).SkipSuperseded(), rare)) })
	cheap("placing a run's reader", func() { require.Equal(t, offsets[0], place(protocol.RunReader{Start: streambed.Last(3)})) })
	commit(1, protocol.Effects{Carry: []protocol.Carried{{Topic: rare[0], At: afterFirst}}})
	cheap("resuming a run's reader", func() {
		require.Equal(t, offsets[1], place(protocol.RunReader{Start: streambed.Start{Origin: streambed.FromCarried}}))
	})
	commit(2, protocol.Effects{Watch: &protocol.Watch{Readers: []protocol.RunReader{{Topics: rare, Placed: true}}, Seen: afterFirst}})
	cheap("a watch's backlog", func() {
		status, err := r.AwaitRun(ctx, protocol.RunRequest{Stream: r.id})
		require.NoError(t, err)
		require.True(t, status.Behind)
	})
	require.NoError(t, r.Truncate(ctx, r.id, offsets[2]+1))
	cheap("a replay below the base", func() {
		page, err := r.Read(ctx, streambed.ReadRequest{Stream: r.id, Start: streambed.After(afterFirst), Topics: rare, Pinned: true})
		require.NoError(t, err)
		require.Len(t, page.Records, 2)
	})
}

type countingBackend struct {
	core.Backend
	keys *atomic.Int64
}

func (b countingBackend) counted(f core.ReadFunc) core.ReadFunc {
	return func(v index.View, s *index.Snapshot) error { return f(countingView{v, b.keys}, s) }
}

func (b countingBackend) Read(ctx context.Context, id streambed.StreamID, f core.ReadFunc) error {
	return b.Backend.Read(ctx, id, b.counted(f))
}

func (b countingBackend) Watch(ctx context.Context, id streambed.StreamID, f core.ReadFunc, next func() (goOn, again bool)) error {
	return b.Backend.Watch(ctx, id, b.counted(f), next)
}

func (b countingBackend) Write(ctx context.Context, id streambed.StreamID, op core.Operation) error {
	return b.Backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
		tx.View = countingView{tx.View, b.keys}
		return op(st, tx)
	})
}

type countingView struct {
	view index.View
	keys *atomic.Int64
}

func (v countingView) Get(key []byte) ([]byte, error) {
	v.keys.Add(1)
	return v.view.Get(key)
}

func (v countingView) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	return v.view.Scan(lo, hi, order, func(key, value []byte) (bool, error) {
		v.keys.Add(1)
		return visit(key, value)
	})
}
