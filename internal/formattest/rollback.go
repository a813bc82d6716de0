package formattest

import (
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

var carriedOn = workflow("carried-on")

// fillCarriedOn leaves the stream of a workflow whose first store was lost, with a task that a rollback has something to undo for.
func (s sample) fillCarriedOn() {
	id := s.create(carriedOn, streambed.CreateOptions{AfterLoss: true})
	kept := streambed.Policy{MaxRecords: 100}
	s.commit(id, task("a", 3), protocol.Effects{Entries: []streambed.Entry{entry("rows", "a"), entry("rows", "b")}, Truncate: 1, Policy: &kept})
	s.commit(id, task("a", 7), protocol.Effects{Entries: []streambed.Entry{entry("rows", "lost")}, Policy: &streambed.Policy{MaxRecords: 50}})
	s.ok(nil, s.Stage(s.ctx, id, task("a", 11), protocol.Effects{Verdicts: []protocol.Verdict{{Producer: "a/1", At: 400}}}))
}

func (s sample) useCarriedOn() {
	info := s.lookup(carriedOn)
	s.ok(nil, s.Drop(s.ctx, info.ID, task("a", 11)))
	s.ok(nil, s.RollBack(s.ctx, info.ID, protocol.Rollback{Generation: info.Generation, From: info.Progress, To: streambed.Progress{Run: "a", Started: 3}}))
	require.Equal(s.t, streambed.Policy{MaxRecords: 100}, s.lookup(carriedOn).Policy)
	page, err := s.Read(s.ctx, streambed.ReadRequest{Stream: info.ID, Start: streambed.At(3)})
	s.ok(nil, err)
	require.Len(s.t, page.Records, 1)
	require.Equal(s.t, int64(2), page.Records[0].From)
}
