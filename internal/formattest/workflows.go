package formattest

import (
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

var (
	chat     = workflow("chat\x00")
	replaced = workflow("replaced")
	resumed  = workflow("resumed")
	carried  = streambed.Start{Origin: streambed.FromCarried}
	finish   = streambed.Entry{Topic: "tokens", Kind: streambed.Finish}
)

func reader(id int, start streambed.Start) protocol.RunReader {
	return protocol.RunReader{ID: id, Topics: []string{"tokens"}, Start: start, Announce: true}
}

func watch(readers ...protocol.RunReader) *protocol.Watch {
	return &protocol.Watch{Readers: readers}
}

// fillChat leaves a run that was reset to before a reclaimed record, and has staged its last task.
func (s sample) fillChat(layer func()) {
	id := s.create(chat, streambed.CreateOptions{Cluster: "cluster"})
	s.put(id, 1, 0, entry("tokens", "reclaimed"))
	s.commit(id, task("a", 3), protocol.Effects{Entries: []streambed.Entry{entry("status", "pinned")}, Watch: watch(reader(1, streambed.End()))})
	s.put(id, 2, 0, entry("tokens", strings.Repeat("compressed ", 30)))
	s.commit(id, task("a", 7), protocol.Effects{Entries: []streambed.Entry{entry("status", "reset away")}, Watch: &protocol.Watch{Seen: at(id, 3), Floor: 1}, Truncate: 3, EndsRun: true})
	s.ok(nil, s.Tidy(s.ctx))
	layer()

	s.begin(id, "b", &protocol.Replacement{Run: "a", Reset: true, Kept: task("a", 3)})
	s.commit(id, task("b", 7), protocol.Effects{
		Entries: []streambed.Entry{entry("status", "again")},
		Watch: &protocol.Watch{
			Readers: []protocol.RunReader{{ID: 1, Placed: true}, reader(2, streambed.Beginning())}, Seen: at(id, 0), Lineage: "a", WakeAtBase: 9,
		},
	})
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
	if s.version == 1 {
		require.Contains(t, s.pins(id), streambed.Pin{Run: "b", To: 5}, "History has a wake that the run never acknowledged")
	}
}

// fillReplaced leaves an imported stream whose second run reads and has a task staged.
// In version 1, the first task of a reset to its first run is staged behind that.
func (s sample) fillReplaced() {
	id, imported := s.create(replaced, streambed.CreateOptions{}), protocol.Range{From: 40, To: 43}
	s.commit(id, task("a", 3), protocol.Effects{
		Import: imported, Entries: []streambed.Entry{entry("tokens", "one"), entry("tokens", "two"), entry("tokens", "three")},
	})
	s.commit(id, task("a", 7), protocol.Effects{Carry: []protocol.Carried{{Topic: "tokens", Reader: 1, At: at(id, 41)}}, EndsRun: true})
	s.commit(id, task("b", 3), protocol.Effects{Watch: watch(reader(1, carried))})

	published := reader(5, streambed.End())
	published.Published = 1
	s.ok(nil, s.Stage(s.ctx, id, task("b", 7), protocol.Effects{Entries: []streambed.Entry{entry("tokens", "four")}, Truncate: 41, Watch: &protocol.Watch{
		Readers: []protocol.RunReader{
			{ID: 1, Placed: true}, reader(2, streambed.After(at(id, 42))), reader(3, streambed.At(7).SkipTruncated()), reader(4, streambed.Last(3)), published,
			reader(6, carried), reader(7, streambed.Beginning()),
		},
		Seen: at(id, 43), Floor: 41, Lineage: "b", WakeAtBase: 50,
	}}))
}

func (s sample) useReplaced() {
	t, id := s.t, s.lookup(replaced).ID
	require.Equal(t, protocol.Receipt{From: 43, To: 44}, s.promote(id, task("b", 7)))
	status := s.status(id)
	require.Equal(t, []any{"b", "b", int64(43)}, []any{status.Run, status.Lineage, status.Seen.Offset})
	if s.version == 1 && !s.dropsReset {
		s.promote(id, task("c", 7))
	} else {
		s.ok(nil, s.Drop(s.ctx, id, task("c", 7)))
		s.resetReplaced(id)
	}
	require.Equal(t, map[int]int64{1: 42}, s.starts(id, "c", reader(1, carried)))
	page, err := s.Read(s.ctx, streambed.ReadRequest{Stream: id, Start: streambed.At(44)})
	s.ok(nil, err)
	require.Len(t, page.Records, 1)
	require.Equal(t, []any{streambed.Superseded, int64(43)}, []any{page.Records[0].Kind, page.Records[0].From})
}

// resetReplaced does with a look and BeginRun what the stage of version 1 does by itself.
func (s sample) resetReplaced(id streambed.StreamID) {
	var readers []protocol.RunReader
	for number := 2; number <= 7; number++ {
		readers = append(readers, protocol.RunReader{ID: number, Deferred: true})
	}
	require.Equal(s.t, map[int]int64{2: 42, 3: 7, 4: 40, 5: 44, 6: 41, 7: 40}, s.starts(id, "b", readers...))
	s.begin(id, "c", &protocol.Replacement{Run: "a", Reset: true, Kept: task("a", 3), Continued: true})
	s.commit(id, task("c", 7), protocol.Effects{Carry: []protocol.Carried{{Topic: "tokens", Reader: 1, At: at(id, 42)}}})
}

// fillResumed leaves a run that has looked and holds its stream, with a task staged. The run
// before it carried two topics, and records of one of them have been reclaimed since.
func (s sample) fillResumed() {
	id := s.create(resumed, streambed.CreateOptions{})
	s.commit(id, task("a", 3), protocol.Effects{EndsRun: true, Carry: []protocol.Carried{{Topic: "tokens", At: at(id, 0)}, {Topic: "status", At: at(id, 0)}}})
	s.put(id, 1, 0, entry("status", "reclaimed"))
	s.ok(nil, s.Truncate(s.ctx, id, 1))
	s.ok(nil, s.Tidy(s.ctx))
	s.put(id, 1, 1, entry("tokens", "held"))
	waiting := &protocol.Watch{Pace: time.Second, Load: 30, Readers: []protocol.RunReader{{ID: 1, Start: streambed.End(), Deferred: true, Idle: true}}}
	s.commit(id, task("b", 3), protocol.Effects{Watch: waiting})
	s.starts(id, "b", reader(2, carried))
	s.ok(nil, s.Truncate(s.ctx, id, 2))
	s.ok(nil, s.Tidy(s.ctx))
	waiting.Readers = append(waiting.Readers, protocol.RunReader{ID: 3, Topics: []string{"other"}, Start: streambed.After(at(id, 0)), Resumes: true})
	s.ok(nil, s.Stage(s.ctx, id, task("b", 7), protocol.Effects{Watch: waiting}))
}

func (s sample) useResumed() {
	t, id := s.t, s.lookup(resumed).ID
	page, err := s.Read(s.ctx, streambed.ReadRequest{Stream: id, Start: streambed.At(1), Pinned: true})
	s.ok(nil, err)
	require.Equal(t, "held", string(page.Records[0].Body))
	s.promote(id, task("b", 7))
	overtaken := protocol.RunReader{ID: 4, Topics: []string{"status"}, Start: carried}
	require.Equal(t, map[int]int64{1: 2, 3: 2, 4: 0}, s.starts(id, "b", protocol.RunReader{ID: 1}, protocol.RunReader{ID: 3}, overtaken))
}
