package main

import (
	"context"
	"sync"
	"time"

	"github.com/spf13/pflag"
	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web"
)

// completeCodecAlone is for a server with no --temporal. It has a codec only if a flag asks for one.
func (f *providerFlags) completeCodecAlone(flags *pflag.FlagSet) error {
	if !flags.Changed("codec-endpoint") && !flags.Changed("codec-auth") {
		return nil
	}
	profile, err := f.temporal.loadProfile()
	if err != nil {
		return err
	}
	return f.codec.complete(profile.Codec)
}

// afterGrace returns a context that ends once the requests under way at ctx's end have had their grace.
func afterGrace(ctx context.Context) context.Context {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })
	return later
}

// A codecProvider is the [web.Provider] of a server that has a codec and does not ask Temporal. It finds streams by the store alone.
type codecProvider struct {
	store     protocol.Store
	codec     *remoteCodec
	namespace string
	// serving ends the calls to the codec.
	serving context.Context
	// converters has one for each namespace of the store's streams, since each keeps its connections.
	converters sync.Map
}

func (p *codecProvider) Namespace() (string, error) { return p.namespace, nil }

func (p *codecProvider) Find(ctx context.Context, name streambed.Name) (streambed.Info, error) {
	return catalog.FindIntact(ctx, p.store, name)
}

// Watch leaves the closing of streams to the workers.
func (*codecProvider) Watch(streambed.StreamID) (context.Context, func()) {
	return context.Background(), func() {}
}

func (p *codecProvider) Decoder(name streambed.Name) (web.Decoder, error) {
	decode, _ := p.codecFor(name)
	return decode, nil
}

func (p *codecProvider) Encoder(name streambed.Name) (web.Encoder, error) {
	_, encode := p.codecFor(name)
	return encode, nil
}

func (p *codecProvider) codecFor(name streambed.Name) (web.Decoder, web.Encoder) {
	dc, known := p.converters.Load(name.Namespace)
	if !known {
		dc, _ = p.converters.LoadOrStore(name.Namespace, p.codec.converter(p.serving, name.Namespace))
	}
	return provider.CodecFor(p.serving, dc.(converter.DataConverter), name)
}
