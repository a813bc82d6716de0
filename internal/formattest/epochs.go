package formattest

import (
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

var restarted = workflow("restarted")

func (s sample) beginEpochs() {
	id := s.create(restarted, streambed.CreateOptions{})
	s.put(id, 1, 0, entry("tokens", "before"))
	s.commit(id, task("a", 3), protocol.Effects{})
	s.ok(nil, s.Review(s.ctx, id, protocol.Review{Compared: s.lookup(restarted).Restart.Epoch}))
}

// fillEpochs leaves a stream with two epochs, a reader that was given a cursor of neither, and a notice of lost records.
func (s sample) fillEpochs() {
	id := s.lookup(restarted).ID
	s.put(id, 1, 1, entry("tokens", "after"))
	lost := streambed.Cursor{Stream: id, Offset: 2, Epoch: 7}
	s.commit(id, task("a", 7), protocol.Effects{Watch: &protocol.Watch{Readers: []protocol.RunReader{reader(1, streambed.After(lost))}}})
	s.ok(nil, s.Review(s.ctx, id, protocol.Review{Lost: 1}))
}

func (s sample) useEpochs() {
	id := s.lookup(restarted).ID
	page, err := s.Read(s.ctx, streambed.ReadRequest{Stream: id})
	s.ok(nil, err)
	require.True(s.t, page.Records[2].IsLoss())
	restart := s.lookup(restarted).Restart
	require.Equal(s.t, []any{"a", int64(3)}, []any{restart.Run, restart.Started})
	before, after := page.Records[0].Cursor(id), page.Records[1].Cursor(id)
	require.NotEqual(s.t, before.Epoch, after.Epoch)
	s.ok(s.Read(s.ctx, streambed.ReadRequest{Stream: id, Start: streambed.After(before)}))
	before.Epoch = after.Epoch
	_, err = s.Read(s.ctx, streambed.ReadRequest{Stream: id, Start: streambed.After(before)})
	require.ErrorIs(s.t, err, streambed.ErrRolledBack)
}
