package formattest

import (
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

var working = workflow("working")

// attempt begins an attempt, and writes one record for each body.
func (s sample) attempt(id streambed.StreamID, producer string, started, keep int64, bodies ...string) {
	work := &protocol.Work{Producer: producer, Workflow: "working", Run: "a", Scheduled: 50, Local: producer == "a/void"}
	number, err := s.BeginAttempt(s.ctx, protocol.AttemptRequest{Stream: id, Producer: producer, Attempt: 1, Started: started, Keep: keep, Work: work})
	s.ok(nil, err)
	for i, body := range bodies {
		entries := []streambed.Entry{entry("rows", body)}
		s.ok(s.Append(s.ctx, streambed.AppendRequest{Stream: id, Producer: producer, Attempt: number, Sequence: int64(i), Entries: entries}))
	}
}

// fillWorking leaves activities that were voided, have failed and have resumed from a checkpoint, and a staged task with verdicts.
func (s sample) fillWorking() {
	id, other := s.create(working, streambed.CreateOptions{}), s.lookup(resumed).ID
	s.attempt(id, "a/void", 100, 0, "void")
	s.attempt(id, "a/failed", 100, 0, "draft")
	s.ok(nil, s.Resolve(s.ctx, id, []protocol.Verdict{{Producer: "a/void", Void: true}, {Producer: "a/failed", Started: 200, Outcome: streambed.Failed}}))
	s.ok(nil, s.AddWork(s.ctx, id, protocol.Work{Producer: "a/away", Run: "a", Local: true, Target: other}))
	s.ok(nil, s.AddWork(s.ctx, id, protocol.Work{Producer: "child", Run: "a", Home: other}))
	s.attempt(id, "a/import", 100, 0, "kept", "lost")
	s.ok(nil, s.Stage(s.ctx, id, task("a", 3), protocol.Effects{EndsRun: true, Verdicts: []protocol.Verdict{
		{Producer: "a/away", Target: other, Void: true}, {Producer: "a/import", Started: 300, Outcome: streambed.TimedOut},
	}}))
	s.attempt(id, "a/import", 200, 3, "resumed")
}

func (s sample) useWorking() {
	t, id := s.t, s.lookup(working).ID
	for producer, outcome := range map[string]streambed.Outcome{"a/void": streambed.Ended, "a/failed": streambed.Failed} {
		_, err := s.BeginAttempt(s.ctx, protocol.AttemptRequest{Stream: id, Producer: producer, Attempt: 9})
		require.Equal(t, &streambed.AbortedError{Producer: producer, Outcome: outcome}, err)
	}
	s.ok(nil, s.Resolve(s.ctx, id, []protocol.Verdict{{Producer: "a/void", Void: true}}))
	s.promote(id, task("a", 3))
	page, err := s.Read(s.ctx, streambed.ReadRequest{Stream: id, Start: streambed.At(5)})
	s.ok(nil, err)
	require.Len(t, page.Records, 2)
	require.Equal(t, []any{int64(2), streambed.TimedOut}, []any{page.Records[0].From, page.Records[1].Outcome()})
	require.Equal(t, 1, s.lookup(working).OpenWork)

	s.ok(nil, s.Review(s.ctx, id, protocol.Review{Forget: []string{"a"}}))
	left, err := s.ListWork(s.ctx, protocol.WorkRequest{Stream: id, All: true})
	s.ok(nil, err)
	require.Empty(t, left)
}

// useTimedAttempt shows that an attempt with a start time takes back the records of one that was stored with none.
func (s sample) useTimedAttempt() {
	id := s.lookup(chat).ID
	s.ok(nil, s.Reconcile(s.ctx, id, s.lookup(chat).Generation, ""))
	number, err := s.BeginAttempt(s.ctx, protocol.AttemptRequest{Stream: id, Producer: "a/1", Attempt: 1, Started: 100})
	s.ok(nil, err)
	page, err := s.Read(s.ctx, streambed.ReadRequest{Stream: id, Start: streambed.At(8)})
	s.ok(nil, err)
	require.Len(s.t, page.Records, 1)
	require.Equal(s.t, []int64{3, 3, 2}, []int64{number, page.Records[0].Attempt, page.Records[0].From})
}
