package workflowstreams_test

import (
	"bytes"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
)

// counting counts the calls that carry a record, which leaves out the signals and polls around them.
type counting struct{ encodes, decodes atomic.Int32 }

func count(calls *atomic.Int32, payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	if slices.ContainsFunc(payloads, func(p *commonpb.Payload) bool { return bytes.Equal(p.GetData(), []byte(`"word"`)) }) {
		calls.Add(1)
	}
	return payloads, nil
}

func (c *counting) Encode(p []*commonpb.Payload) ([]*commonpb.Payload, error) {
	return count(&c.encodes, p)
}

func (c *counting) Decode(p []*commonpb.Payload) ([]*commonpb.Payload, error) {
	return count(&c.decodes, p)
}

func TestOneCodecCallServesASignalOrAPoll(t *testing.T) {
	t.Parallel()
	codec := new(counting)
	r := newRigWith(t, host, converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), codec))
	r.start(input{})
	r.publish("p", 1, slices.Repeat([]string{"a:word", "b:word"}, 500)...)
	require.Len(t, r.subscribe(0, 1000), 1000)
	require.EqualValues(t, 1, codec.encodes.Load())
	require.EqualValues(t, 2, codec.decodes.Load(), "the first call of a read is a short one")
}
