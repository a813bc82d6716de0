package index

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func TestResetKeepsOnlySmallBuffers(t *testing.T) {
	small := &Tx{Records: make([]streambed.Record, 100)}
	small.Reset()
	require.Empty(t, small.Records)
	require.Equal(t, 100, cap(small.Records))

	for _, huge := range []*Tx{
		{Records: make([]streambed.Record, maxKeptItems+1)},
		{Writes: make([]Write, maxKeptItems+1)},
		{arena: make([]byte, maxKeptArenaBytes+1)},
	} {
		huge.Reset()
		require.Zero(t, cap(huge.Records)+cap(huge.Writes)+cap(huge.arena))
	}
}
