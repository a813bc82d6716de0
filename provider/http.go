package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web"
)

// Handler returns an HTTP handler on the provider's store. It finds the streams of
// workflows and activities as [Topic.Subscribe] does, and decodes their values with the
// client's data converter and codec. Close it before the provider.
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

// legible returns an entry as it was before the codec, in one of the SDK's own encodings if it can.
func (c *codec) legible(entry streambed.Entry) (_ streambed.Entry, err error) {
	// This runs on the handler's own goroutines, where a converter's panic would end the process.
	defer func() {
		if recover() != nil {
			err = errors.New("streambed: the data converter panicked")
		}
	}()
	payload, err := c.plain(&entry)
	switch string(payload.GetMetadata()[converter.MetadataEncoding]) {
	case converter.MetadataEncodingJSON, converter.MetadataEncodingProtoJSON, converter.MetadataEncodingNil,
		converter.MetadataEncodingBinary, converter.MetadataEncodingProto:
	default:
		// Only the converter knows any other, and it need not know RawValue.
		var value any
		if c.decode(&entry, &value) != nil {
			break
		}
		if text, err := json.Marshal(value); err == nil {
			encoding := map[string][]byte{converter.MetadataEncoding: []byte(converter.MetadataEncodingJSON)}
			return streambed.Entry{Metadata: streambed.NewMetadata(encoding), Body: text}, nil
		}
	}
	return streambed.Entry{Metadata: streambed.NewMetadata(payload.GetMetadata()), Body: payload.GetData()}, err
}
