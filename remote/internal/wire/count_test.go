package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
)

// Count finds these by their full names, which change with the protocol's version.
func TestCountFindsAppendsAndRecords(t *testing.T) {
	batch := &AppendBatch{Producers: []string{"a", "b"}, Attempts: []int64{1, 300, 1}, AfterEpochs: []uint64{0}, Entries: &Records{Sizes: []uint32{1, 300}}}
	raw, err := proto.Marshal(batch)
	require.NoError(t, err)
	counts, err := Count(batch.ProtoReflect().Descriptor(), raw)
	require.NoError(t, err)
	require.Equal(t, Counts{Records: 2, Messages: 1, Appends: 3}, counts)
}
