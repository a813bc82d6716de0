package web

import (
	"cmp"
	"context"

	"github.com/streambed/streambed"
)

// A Provider is what a [Handler] needs of Temporal. Package provider supplies it.
type Provider interface {
	// Namespace returns the namespace of the provider's clients.
	Namespace() (string, error)
	// Find returns an owned stream, with every task that Temporal has accepted,
	// or an error matching [streambed.ErrNotFound]. It makes none for an owner that does not exist.
	Find(ctx context.Context, name streambed.Name) (streambed.Info, error)
	// Watch closes an owned stream when its owner closes, until stop is called.
	// If that cannot be done the context ends, with the cause.
	Watch(stream streambed.StreamID) (_ context.Context, stop func())
	// Decoder returns the decoder of a stream's records.
	Decoder(name streambed.Name) (Decoder, error)
	// Encoder returns the encoder of what is posted to a standalone stream, or nil if there is no codec.
	Encoder(name streambed.Name) (Encoder, error)
}

// An Encoder replaces entries with what the codec makes of them.
type Encoder func([]streambed.Entry) error

// A Decoder replaces entries with what they were before any codec, as JSON if their encoding is a custom one.
// It stops at the first that fails, and returns how many it has replaced.
type Decoder func([]streambed.Entry) (int, error)

// namespace returns the one that a request means, so that an [Authorizer] never has to guess.
func (h *Handler) namespace(named string) (string, error) {
	if named = cmp.Or(named, h.options.Namespace); named == "" && h.options.Provider != nil {
		return h.options.Provider.Namespace()
	}
	return cmp.Or(named, "default"), nil
}
