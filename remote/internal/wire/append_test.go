package wire

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
)

func someAppends() []*streambed.AppendRequest {
	token, other := streambed.Entry{Topic: "tokens", Body: []byte("a")}, streambed.Entry{Topic: "other", Kind: streambed.Finish, Body: []byte{}}
	second := streambed.StreamID{2}
	return []*streambed.AppendRequest{
		{Stream: streambed.StreamID{1}, Producer: "p", Attempt: 1, Sent: 9, Entries: []streambed.Entry{token, token}},
		{Stream: second, Producer: "q", Attempt: 2, Entries: []streambed.Entry{}},
		{
			Stream: second, Producer: "r", Attempt: math.MaxInt64, Sequence: math.MaxInt64, Sent: -1, Entries: []streambed.Entry{token, other},
			After: streambed.Cursor{Stream: second, Offset: math.MaxInt64, Notices: math.MaxInt64, Epoch: 5},
		},
	}
}

func TestAppendsShareABatch(t *testing.T) {
	sent := someAppends()
	got, err := EncodeAppends(sent).Decode()
	require.NoError(t, err)
	require.Len(t, got, len(sent))
	for i, req := range sent {
		require.Equal(t, *req, got[i])
		require.GreaterOrEqual(t, AppendBytes(req, math.MaxInt), proto.Size(EncodeAppends(sent[i:i+1])))
	}
}

func TestLabelsThatAlternateCountOnceTowardsTheLimit(t *testing.T) {
	req := new(streambed.AppendRequest)
	for i := range 1000 {
		req.Entries = append(req.Entries, streambed.Entry{Topic: strings.Repeat("t", 200+i%2)})
	}
	require.Less(t, AppendBytes(req, 20_000), 20_000)
}

func TestAMalformedBatchIsRefusedWhole(t *testing.T) {
	for i, damage := range []func(*AppendBatch){
		func(m *AppendBatch) { m.Streams = m.Streams[1:] },
		func(m *AppendBatch) { m.Producers = nil },
		func(m *AppendBatch) { m.AfterEpochs = append(m.AfterEpochs, 1) },
		func(m *AppendBatch) { m.Counts[0] = math.MaxUint32 },
		func(m *AppendBatch) { m.Counts[0]-- },
		func(m *AppendBatch) { m.Entries = nil },
		func(m *AppendBatch) {
			m.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
		},
	} {
		m := EncodeAppends(someAppends())
		damage(m)
		_, err := m.Decode()
		require.ErrorIs(t, err, streambed.ErrInvalid, "damage %d", i)
	}
}
