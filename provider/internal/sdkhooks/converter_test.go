package sdkhooks

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
)

type (
	embedder struct{ converter.DataConverter }
	// byValue, byPointer and generic each replace one conversion.
	byValue        struct{ converter.DataConverter }
	byPointer      struct{ converter.DataConverter }
	generic[T any] struct{ converter.DataConverter }
	// Inner has a method that the compiler can inline in that of outer.
	Inner struct{ converter.DataConverter }
	outer struct{ Inner }
	whole struct{ converter.DataConverter }
	// showing applies its codec itself, and also shows it.
	showing struct{ *converter.CodecDataConverter }
)

func (byValue) ToPayload(any) (*commonpb.Payload, error)    { return nil, converter.ErrUnableToEncode }
func (*byPointer) FromPayload(*commonpb.Payload, any) error { return nil }
func (generic[T]) ToPayload(any) (*commonpb.Payload, error) { return nil, converter.ErrUnableToEncode }
func (Inner) FromPayload(*commonpb.Payload, any) error      { return nil }

func (whole) ToPayload(any) (*commonpb.Payload, error)       { return nil, converter.ErrUnableToEncode }
func (whole) ToPayloads(...any) (*commonpb.Payloads, error)  { return nil, converter.ErrUnableToEncode }
func (*whole) FromPayload(*commonpb.Payload, any) error      { return nil }
func (*whole) FromPayloads(*commonpb.Payloads, ...any) error { return nil }

func TestAConverterIsTakenApartOnlyWhereThatChangesNothing(t *testing.T) {
	plain, zlib := converter.GetDefaultDataConverter(), converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true})
	zipped := converter.NewCodecDataConverter(plain, zlib)
	for _, dc := range []converter.DataConverter{zipped, converter.NewCodecDataConverter(zipped, zlib), embedder{zipped}, &embedder{embedder{zipped}}} {
		stages := StagesOf(dc)
		require.Same(t, plain, stages.Values, "%T", dc)
		want, err := dc.ToPayload("a")
		require.NoError(t, err)
		payloads, err := stages.Values.ToPayloads("a")
		require.NoError(t, err)
		got, err := stages.Codec.Encode(payloads.GetPayloads())
		require.NoError(t, err)
		require.Equal(t, want.GetData(), got[0].GetData())
	}
	require.Same(t, plain, StagesOf(converter.NewRemoteDataConverter(plain, converter.RemoteDataConverterOptions{})).Values)
	require.Equal(t, Stages{Values: plain}, StagesOf(plain))

	for _, dc := range []converter.DataConverter{
		byValue{zipped}, &byValue{zipped}, &byPointer{zipped}, generic[int]{zipped}, &generic[int]{zipped}, outer{Inner{zipped}}, &outer{Inner{zipped}},
		converter.NewCodecDataConverter(showing{zipped.(*converter.CodecDataConverter)}, zlib),
	} {
		stages := StagesOf(dc)
		require.True(t, stages.Opaque && !stages.Batches && stages.Codec == nil, "%T", dc)
	}
	require.True(t, StagesOf(&whole{zipped}).Batches)
}

type celsius struct{ Degrees int }

func (celsius) TransferTypeConverter() (converter.TransferTypeConverter, error) {
	return converter.NewTransferTypeConverter(
		func(c *celsius) (*int, error) { return &c.Degrees, nil },
		func(degrees *int, c *celsius) error { c.Degrees = *degrees; return nil })
}

func TestTheDefaultConverterGivesJSONWhereThatIsAssumed(t *testing.T) {
	type blob []byte
	for _, value := range []any{"<a>", 1.5, true, blob("a"), json.RawMessage("[ 1 ]"), []int(nil), map[string]int(nil), time.Unix(1, 0), struct{ A []byte }{}, &struct{ A int }{}} {
		require.True(t, MarshalsAsJSON(value), "%T", value)
		payload, err := converter.GetDefaultDataConverter().ToPayload(value)
		require.NoError(t, err)
		text, err := json.Marshal(value)
		require.NoError(t, err)
		require.Equal(t, text, payload.GetData())
		require.Equal(t, map[string][]byte{converter.MetadataEncoding: []byte(converter.MetadataEncodingJSON)}, payload.GetMetadata())
	}
	for _, value := range []any{nil, (*int)(nil), []byte("a"), celsius{}, &celsius{}, converter.RawValue{}, &commonpb.WorkflowType{}} {
		require.False(t, MarshalsAsJSON(value), "%T", value)
	}
	require.True(t, UnmarshalsAsJSON(new(string)))
	require.False(t, UnmarshalsAsJSON(new(celsius)) || UnmarshalsAsJSON(new(converter.RawValue)) || UnmarshalsAsJSON(nil))
}
