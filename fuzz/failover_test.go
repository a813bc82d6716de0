package fuzz

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

type provisionalView struct{ index.View }

func (provisionalView) Provisional() {}

func TestAMergePlannedOnOneThatIsTakenBack(t *testing.T) {
	durable := &decodeView{t: t, values: map[string][]byte{}}
	var s *index.Stream
	require.NoError(t, durable.do(func(tx *index.Tx) error {
		s = index.Create(tx, decodeStream, streambed.Name{ID: "s"}, streambed.CreateOptions{})
		return nil
	}))
	put := func(from, to int64) {
		for sequence := from; sequence < to; sequence++ {
			require.NoError(t, durable.do(func(tx *index.Tx) error { return decodeAppend(s, tx, 1, sequence) }))
		}
	}
	merge := func(s *index.Stream, head index.Head, seen index.View, into *decodeView) {
		plan, err := head.PlanCompaction(provisionalView{seen}, decodeNow.Add(time.Hour))
		require.NoError(t, err)
		require.NoError(t, into.do(func(tx *index.Tx) error {
			s.Compact(tx, plan)
			return nil
		}))
	}
	put(0, 10)
	early := s.Head
	put(10, 20)

	// Another process merges the first ten, on a primary that is then lost.
	lost := &decodeView{t: t, values: maps.Clone(durable.values)}
	other, err := index.Load(lost, decodeStream)
	require.NoError(t, err)
	merge(other, early, lost, lost)
	merge(s, s.Head, lost, durable)

	var ranges []protocol.Range
	for _, value := range durable.values {
		if seg, err := segment.Open(decodeStream, value); err == nil {
			ranges = append(ranges, protocol.Range{From: seg.First, To: seg.End})
		}
	}
	require.Equal(t, []protocol.Range{{From: 0, To: 20}}, ranges)
}
