package provider

import (
	"context"

	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/temporal"
	"github.com/streambed/streambed/web"
)

// CodecFor returns what decodes and encodes a stream's entries with a data converter, in batches, as [Provider.Handler] does.
// It is for a program that has a store and a codec, but no Temporal client. A converter that takes a context is given ctx.
func CodecFor(ctx context.Context, dc converter.DataConverter, name streambed.Name) (web.Decoder, web.Encoder) {
	c := newCodec(ctx, &temporal.Client{Namespace: name.Namespace, Converter: func() converter.DataConverter { return dc }}, name)
	return c.makeLegible, c.encodePosted
}
