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
	"github.com/streambed/streambed/provider/internal/temporal"
	"github.com/streambed/streambed/web"
)

// Handler returns an HTTP handler on the provider's store. It finds the streams of
// workflows and activities as [Topic.Subscribe] does, and decodes their values with the
// client's data converter and codec, which also encodes what is posted. With [web.Options.Activities],
// activities in any language can append through it. Close it before the provider.
func (p *Provider) Handler(authorize web.Authorizer, options web.Options) (*web.Handler, error) {
	return p.handler(authorize, options, newForeignAttempts(p, attemptTrust))
}

func (p *Provider) handler(authorize web.Authorizer, options web.Options, attempts *foreignAttempts) (*web.Handler, error) {
	if p.invalid != nil {
		return nil, p.invalid
	}
	options.Provider = struct {
		webProvider
		*foreignAttempts
	}{webProvider{p}, attempts}
	return web.New(handlerStore{p.process.Store, p, options.Namespace}, authorize, options)
}

// webProvider is the provider as packages web and channel use it.
type webProvider struct{ p *Provider }

func (w webProvider) Namespace() (string, error) {
	client, err := w.p.process.Clients.In("")
	if errors.Is(err, streambed.ErrInvalid) {
		return "", fmt.Errorf("%w: this server has several namespaces; name one with ?namespace=", streambed.ErrInvalid)
	} else if err != nil {
		return "", err
	}
	return client.Namespace, nil
}

func (w webProvider) Find(ctx context.Context, name streambed.Name) (streambed.Info, error) {
	info, err := w.p.Stream(name).Describe(ctx)
	if err == nil && info.ID == (streambed.StreamID{}) {
		err = fmt.Errorf("%w: %s", streambed.ErrNotFound, name)
	}
	return info, w.p.blameNamespace(err, name.Namespace)
}

// blameNamespace makes the lack of a client in a request's namespace the request's fault.
func (p *Provider) blameNamespace(err error, namespace string) error {
	if !errors.Is(err, ErrNotOnClient) {
		return err
	}
	// With no client at all, the process is starting or stopping, and the request can be tried again.
	if _, anyErr := p.process.Clients.In(""); errors.Is(anyErr, ErrNotOnClient) {
		return err
	}
	return fmt.Errorf("%w: this server has no client in namespace %q", streambed.ErrInvalid, namespace)
}

func (w webProvider) Watch(stream streambed.StreamID) (context.Context, func()) {
	return w.p.owners.Watch(stream)
}

// Decoder has no request's context, since readers share what it decodes.
func (w webProvider) Decoder(name streambed.Name) (web.Decoder, error) {
	client, err := w.p.process.Clients.In(name.Namespace)
	if errors.Is(err, streambed.ErrInvalid) {
		// A standalone stream has no namespace, so with several there is no telling whose converter wrote it.
		return func(entries []streambed.Entry) (int, error) { return len(entries), nil }, nil
	} else if err != nil {
		return nil, err
	}
	return newCodec(w.p.process.Context, client, name).makeLegible, nil
}

// Encoder has no request's context either, so that it matches Decoder.
func (w webProvider) Encoder(name streambed.Name) (web.Encoder, error) {
	client, err := w.p.process.Clients.In(name.Namespace)
	ambiguous := errors.Is(err, streambed.ErrInvalid)
	switch {
	case ambiguous && slices.ContainsFunc(w.p.process.Clients.All(), (*temporal.Client).Converts):
		return nil, errors.New("the provider has clients in several namespaces; set web.Options.Namespace to the one whose codec encodes request bodies")
	case err != nil && !ambiguous:
		return nil, err
	case ambiguous || !client.Converts():
		return nil, nil
	}
	return newCodec(w.p.process.Context, client, name).encodePosted, nil
}

// encodePosted is a [web.Encoder].
func (c *codec) encodePosted(entries []streambed.Entry) (err error) {
	defer recoverConverter(&err)
	if c.convertsBatches && c.encodeRaw(entries) {
		return nil
	}
	for i := range entries {
		if entries[i], err = c.firstStage().posted(entries[i]); err != nil {
			return err
		}
	}
	if c.values != nil {
		_, err = c.encodeEntries(entries)
	}
	return err
}

// encodeRaw passes entries through an opaque converter as raw values. If it reports false, they are unchanged.
func (c *codec) encodeRaw(entries []streambed.Entry) bool {
	items := make([]pending, len(entries))
	for i, payload := range payloadsOf(entries) {
		items[i] = pending{codec: c, entry: streambed.Entry{Topic: entries[i].Topic}, value: converter.NewRawValue(payload), size: sizeOf(&entries[i])}
	}
	_, err := encodePending(items)
	if err == nil {
		copy(entries, entriesOf(items))
	}
	return err == nil
}

// posted returns an entry, whose body is JSON or plain bytes, as the converter leaves it.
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

// makeLegible is a [web.Decoder].
func (c *codec) makeLegible(entries []streambed.Entry) (int, error) {
	for done, step := 0, len(entries); done < len(entries); {
		payloads, err := c.plainPayloads(entries[done:min(done+step, len(entries))])
		step = 2*len(payloads) + 1
		// The converter need not know RawValue, so one that has failed is asked in another way.
		if len(payloads) == 0 {
			payloads = append(payloads, nil)
		} else {
			err = nil
		}
		for _, payload := range payloads {
			entry, err := c.legible(entries[done], payload, err)
			if err != nil {
				countDecodeFailure(c.client, err)
				return done, err
			}
			entries[done] = entry
			done++
		}
	}
	return len(entries), nil
}

// legible returns an entry as it was before the codec, in one of the SDK's own encodings if it can.
// Payload and err are the result of decoding it as a raw value.
func (c *codec) legible(entry streambed.Entry, payload *commonpb.Payload, err error) (streambed.Entry, error) {
	switch string(payload.GetMetadata()[converter.MetadataEncoding]) {
	case converter.MetadataEncodingJSON, converter.MetadataEncodingProtoJSON, converter.MetadataEncodingNil,
		converter.MetadataEncodingBinary, converter.MetadataEncodingProto:
	default:
		// Only the converter knows any other, and it need not know RawValue.
		encoded := encodedValue{codec: c, entry: entry}
		if c.values != nil && payload != nil {
			encoded = encodedValue{codec: c.values, entry: c.values.entryOf(entry.Topic, payload)}
		}
		var value any
		if failure := encoded.get(&value); errors.As(failure, new(*DecodeError)) {
			break
		} else if failure != nil {
			return streambed.Entry{}, cmp.Or(errors.Unwrap(failure), failure)
		}
		if text, err := json.Marshal(value); err == nil {
			return streambed.Entry{Metadata: recordjson.JSONMetadata, Body: text}, nil
		}
	}
	return c.entryOf(entry.Topic, payload), err
}
