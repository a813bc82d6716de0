package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
)

// callbackEncoder returns what encodes a callback's URL and headers, or nil if no client has a converter of its own.
//
// The provider decodes them later by itself, so the converter must be that of a client which it keeps.
// It keeps no derived client.
func (c channelClient) callbackEncoder(ctx context.Context, f *foundChannel) (func(string) (channel.Payload, error), error) {
	client := f.client
	if !client.Converts() || !slices.Contains(c.p.process.Clients.All(), client) {
		var err error
		if client, err = c.p.process.Clients.In(f.Namespace); err != nil {
			return nil, err
		}
	}
	if !client.Converts() {
		if f.client.Converts() || (c.via == nil && client.CheckDefault() != nil) {
			return nil, fmt.Errorf("%w: only a derived client has a DataConverter, so the provider could not decode the callback; give one to the client that was dialled", streambed.ErrInvalid)
		}
		return nil, nil
	}
	dc := newCodec(ctx, client, ownerName(f.Namespace, f.Owner)).converter
	return func(text string) (channel.Payload, error) {
		payload, err := dc.ToPayload(text)
		return channel.Payload{Metadata: payload.GetMetadata(), Data: payload.GetData()}, err
	}, nil
}

var _ channel.Decoder = webProvider{}

// DecodeCallback tries each client in the channel's namespace, since any of them may have registered the callback.
func (w webProvider) DecodeCallback(ctx context.Context, a channel.Address, encoded channel.Payload) (text string, err error) {
	// This runs on the provider's own goroutines, where a converter's panic would end the process.
	defer func() {
		if recover() != nil {
			text, err = "", errors.New("streambed: the data converter panicked")
		}
	}()
	err = fmt.Errorf("%w: no client in namespace %q has this provider", ErrNotOnClient, a.Namespace)
	for _, client := range w.p.process.Clients.All() {
		if client.Namespace != a.Namespace {
			continue
		}
		payload := &commonpb.Payload{Metadata: encoded.Metadata, Data: encoded.Data}
		// A converter may change the payload that it is given.
		if err = newCodec(ctx, client, ownerName(a.Namespace, a.Owner)).converter.FromPayload(proto.CloneOf(payload), &text); err == nil {
			return text, nil
		}
	}
	return "", err
}
