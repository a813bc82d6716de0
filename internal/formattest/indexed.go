package formattest

import (
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

var indexed = streambed.Name{ID: "indexed"}

// fillIndexed makes a stream large enough for an index of topics, and reclaims the start of it.
func (s sample) fillIndexed() {
	id := s.create(indexed, streambed.CreateOptions{})
	for i, topic := range []string{"reclaimed", "common", "common", "rare", "common"} {
		s.put(id, 1, int64(i), entry(topic, strings.Repeat(".", 128<<10)))
	}
	s.ok(nil, s.Tidy(s.ctx))
	s.ok(nil, s.Truncate(s.ctx, id, 1))
	s.ok(nil, s.Tidy(s.ctx))
}

func (s sample) useIndexed() {
	page, err := s.Read(s.ctx, streambed.ReadRequest{Stream: s.lookup(indexed).ID, Topics: []string{"rare"}})
	s.ok(nil, err)
	require.Len(s.t, page.Records, 1)
	require.EqualValues(s.t, 3, page.Records[0].Offset)
}

// fillErased leaves the tombstone of a stream on which a run was waiting.
func (s sample) fillErased() {
	name := workflow("erased")
	s.commit(s.create(name, streambed.CreateOptions{}), task("a", 3), protocol.Effects{Watch: &protocol.Watch{Readers: []protocol.RunReader{{}}}})
	s.ok(s.Erase(s.ctx, streambed.EraseRequest{Owner: name.Owner, Namespace: name.Namespace, ID: name.ID}))
}

func (s sample) useErased() {
	_, err := s.Create(s.ctx, workflow("erased"), streambed.CreateOptions{})
	require.ErrorIs(s.t, err, streambed.ErrErased)
}
