package formattest

import (
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

var (
	chat     = workflow("chat\x00")
	replaced = workflow("replaced")
	finish   = streambed.Entry{Topic: "tokens", Kind: streambed.Finish}
)

func reader(id int, start streambed.Start) protocol.RunReader {
	return protocol.RunReader{ID: id, Topics: []string{"tokens"}, Start: start, Announce: true}
}

func watch(readers ...streambed.RunReader) *protocol.Watch {
	return &protocol.Watch{Readers: readers}
}

// fillChat leaves a run that was reset to before a reclaimed record, and has staged its last task.
func (s sample) fillChat(layer func()) {
	id := s.create(chat, streambed.CreateOptions{Cluster: "cluster"})
	s.put(id, 1, 0, entry("tokens", "reclaimed"))
	s.commit(id, task("a", 3), protocol.Effects{Entries: []streambed.Entry{entry("status", "pinned")}, Watch: watch(reader(1, streambed.End()))})
	s.put(id, 2, 0, entry("tokens", strings.Repeat("compressed ", 30)))
	s.wake(id, "a")
	s.commit(id, task("a", 7), protocol.Effects{Entries: []streambed.Entry{entry("status", "reset away")}, Truncate: 3, EndsRun: true})
	s.ok(nil, s.Tidy(s.ctx))
	layer()

	s.commit(id, task("b", 7), protocol.Effects{
		Entries:  []streambed.Entry{entry("status", "again")},
		Replaces: &protocol.Replacement{Run: "a", Reset: true, Kept: task("a", 3)},
		Watch: &protocol.Watch{
			Readers: []protocol.RunReader{{ID: 1, Placed: true}, reader(2, streambed.Beginning())}, Acked: 1, Seen: at(id, 0), Lineage: "a", WakeAtBase: 9,
		},
	})
	s.wake(id, "b")
	s.ok(nil, s.Stage(s.ctx, id, task("b", 11), protocol.Effects{
		Entries: []streambed.Entry{entry("status", "staged")}, Policy: &streambed.Policy{MaxRecords: 2}, EndsRun: true, Close: streambed.Failed,
	}))
	s.put(id, 2, 1, streambed.Entry{Topic: "tokens", Metadata: streambed.NewMetadata(map[string][]byte{"k": {'v'}}), Body: []byte("logged")})
	s.ok(nil, s.Stage(s.ctx, id, task("b", 15), protocol.Effects{Entries: []streambed.Entry{entry("status", "dropped")}}))
	s.ok(nil, s.Tidy(s.ctx))
	// This is past the checkpoint.
	s.put(id, 2, 2, finish)
}

func (s sample) useChat() {
	t, id := s.t, s.lookup(chat).ID
	require.EqualValues(t, 7, s.put(id, 2, 2, finish), "a repeat")
	require.Equal(t, protocol.Receipt{From: 1, To: 2}, s.promote(id, task("a", 3)), "a repeat")
	s.ok(nil, s.Drop(s.ctx, id, task("b", 15)))
	require.Equal(t, protocol.Receipt{From: 7, To: 8}, s.promote(id, task("b", 11)))
	page, err := s.Read(s.ctx, streambed.ReadRequest{Stream: id, Topics: []string{"status"}})
	s.ok(nil, err)
	require.Len(t, page.Records, 1)
	last := page.Records[0]
	require.Equal(t, []any{"staged", int64(2), int64(1), int64(6), streambed.Failed}, []any{string(last.Body), last.Attempt, last.Sequence, page.Base, page.Closed})
}

// fillReplaced leaves an imported stream whose second run reads, and the staged first task of a reset to its first.
func (s sample) fillReplaced() {
	id, imported := s.create(replaced, streambed.CreateOptions{}), protocol.Range{From: 40, To: 43}
	s.commit(id, task("a", 3), protocol.Effects{
		Import: imported, Entries: []streambed.Entry{entry("tokens", "one"), entry("tokens", "two"), entry("tokens", "three")},
	})
	s.commit(id, task("a", 7), protocol.Effects{Carry: []protocol.Carried{{Topic: "tokens", Reader: 1, At: at(id, 41)}}, EndsRun: true})
	s.commit(id, task("b", 3), protocol.Effects{Watch: watch(reader(1, streambed.Start{Origin: streambed.FromCarried}))})
	s.wake(id, "b")

	published := reader(5, streambed.End())
	published.Published = 1
	s.ok(nil, s.Stage(s.ctx, id, task("b", 7), protocol.Effects{Entries: []streambed.Entry{entry("tokens", "four")}, Truncate: 41, Watch: &protocol.Watch{
		Readers: []protocol.RunReader{
			{ID: 1, Placed: true}, reader(2, streambed.After(at(id, 42))), reader(3, streambed.At(7).SkipTruncated()), reader(4, streambed.Last(3)), published,
			reader(6, streambed.Start{Origin: streambed.FromCarried}), reader(7, streambed.Beginning()),
		},
		Acked: 1, Seen: at(id, 43), Floor: 41, Lineage: "b", WakeAtBase: 50,
	}}))
	s.ok(nil, s.Stage(s.ctx, id, task("c", 7), protocol.Effects{
		Import: imported, Replaces: &protocol.Replacement{Run: "a", Reset: true, Kept: task("a", 3), Continued: true},
		Carry:     []protocol.Carried{{Topic: "tokens", Reader: 1, At: at(id, 42)}},
		Listening: &protocol.Listening{Channels: []protocol.Subscription{{Channel: "approvals", Linked: true, Number: 1}}},
	}))
}

func (s sample) useReplaced() {
	t, id := s.t, s.lookup(replaced).ID
	require.Equal(t, protocol.Receipt{From: 43, To: 44}, s.promote(id, task("b", 7)))
	wake, starts := s.wake(id, "b"), map[int]int64{}
	for _, place := range wake.Places {
		starts[place.Reader] = place.From.Offset
	}
	require.Equal(t, map[int]int64{2: 42, 3: 7, 4: 40, 5: 44, 6: 41, 7: 40}, starts)
	require.Equal(t, []any{int64(2), int64(41), "b"}, []any{wake.Number, wake.Base, wake.Lineage})

	s.promote(id, task("c", 7))
	s.commit(id, task("c", 11), protocol.Effects{Watch: watch(reader(1, streambed.Start{Origin: streambed.FromCarried}))})
	require.EqualValues(t, 42, s.wake(id, "c").Places[0].From.Offset)
	page, err := s.Read(s.ctx, streambed.ReadRequest{Stream: id, Start: streambed.At(44)})
	s.ok(nil, err)
	require.Len(t, page.Records, 1)
	require.Equal(t, []any{streambed.Superseded, int64(43)}, []any{page.Records[0].Kind, page.Records[0].From})
}
