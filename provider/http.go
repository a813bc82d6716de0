package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/recordjson"
	"github.com/streambed/streambed/web"
)

// Handler returns an HTTP handler on the provider's store. It finds the streams of
// workflows and activities as [Topic.Subscribe] does, and decodes their values with the
// client's data converter and codec, which also encodes what is posted. Close it before the provider.
func (p *Provider) Handler(authorize web.Authorizer, options web.Options) (*web.Handler, error) {
	options.Provider = webProvider{p}
	return web.New(p.store, authorize, options)
}

// webProvider is the provider as packages web and channel use it.
type webProvider struct{ p *Provider }

func (w webProvider) Namespace() (string, error) {
	l, err := w.p.linkFor("")
	if errors.Is(err, streambed.ErrInvalid) {
		return "", fmt.Errorf("%w: this server has several namespaces; name one with ?namespace=", streambed.ErrInvalid)
	} else if err != nil {
		return "", err
	}
	return l.namespace, nil
}

func (w webProvider) Find(ctx context.Context, name streambed.Name) (streambed.Info, error) {
	info, err := w.p.Stream(name).Describe(ctx)
	if errors.Is(err, ErrNotOnClient) {
		// With no client at all, the process is starting or stopping, and the request can be tried again.
		if _, anyErr := w.p.linkFor(""); !errors.Is(anyErr, ErrNotOnClient) {
			return info, fmt.Errorf("%w: this server has no client in namespace %q", streambed.ErrInvalid, name.Namespace)
		}
	}
	if err == nil && info.ID == (streambed.StreamID{}) {
		err = fmt.Errorf("%w: %s", streambed.ErrNotFound, name)
	}
	return info, err
}

func (w webProvider) Watch(stream streambed.StreamID) (context.Context, func()) {
	if l, err := w.p.linkFor(""); err == nil && l.test != nil {
		return w.p.ctx, func() {}
	}
	return w.p.keepVigil(stream)
}

// Decoder has no request's context, since readers share what it decodes.
func (w webProvider) Decoder(name streambed.Name) (web.Decoder, error) {
	l, err := w.p.linkFor(name.Namespace)
	if errors.Is(err, streambed.ErrInvalid) {
		// A standalone stream has no namespace, so with several there is no telling whose converter wrote it.
		return func(entry streambed.Entry) (streambed.Entry, error) { return entry, nil }, nil
	} else if err != nil {
		return nil, err
	}
	return l.codec(w.p.ctx, name).legible, nil
}

// Encoder has no request's context either, so that it matches Decoder.
func (w webProvider) Encoder(name streambed.Name) (web.Encoder, error) {
	l, err := w.p.linkFor(name.Namespace)
	ambiguous := errors.Is(err, streambed.ErrInvalid)
	switch {
	case ambiguous && slices.ContainsFunc(w.p.allLinks(), (*link).converts):
		return nil, errors.New("the provider has clients in several namespaces; set web.Options.Namespace to the one whose codec encodes request bodies")
	case err != nil && !ambiguous:
		return nil, err
	case ambiguous || !l.converts():
		return nil, nil
	}
	return l.codec(w.p.ctx, name).posted, nil
}

// posted returns an entry, whose body is JSON or plain bytes, as the codec leaves it.
func (c *codec) posted(entry streambed.Entry) (streambed.Entry, error) {
	payload := &commonpb.Payload{Metadata: unpack(entry.Metadata), Data: entry.Body}
	encoded, err := c.convert(entry.Topic, converter.NewRawValue(payload))
	switch {
	case !isBadValue(err):
		return encoded, err
	// A converter need not know RawValue.
	case entry.Metadata == recordjson.JSONMetadata:
		return c.convert(entry.Topic, json.RawMessage(entry.Body))
	}
	return c.convert(entry.Topic, entry.Body)
}

// legible returns an entry as it was before the codec, in one of the SDK's own encodings if it can.
func (c *codec) legible(entry streambed.Entry) (streambed.Entry, error) {
	payload, err := c.plain(&entry)
	switch string(payload.GetMetadata()[converter.MetadataEncoding]) {
	case converter.MetadataEncodingJSON, converter.MetadataEncodingProtoJSON, converter.MetadataEncodingNil,
		converter.MetadataEncodingBinary, converter.MetadataEncodingProto:
	default:
		// Only the converter knows any other, and it need not know RawValue.
		var value any
		if failure := (&encodedValue{codec: c, entry: entry}).Get(&value); errors.As(failure, new(*DecodeError)) {
			break
		} else if failure != nil {
			return streambed.Entry{}, cmp.Or(errors.Unwrap(failure), failure)
		}
		if text, err := json.Marshal(value); err == nil {
			return streambed.Entry{Metadata: recordjson.JSONMetadata, Body: text}, nil
		}
	}
	return streambed.Entry{Metadata: streambed.NewMetadata(payload.GetMetadata()), Body: payload.GetData()}, err
}
