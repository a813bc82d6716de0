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

// An AttemptOpener is a [Provider] that also takes appends from activities.
type AttemptOpener interface {
	// OpenAttempt returns the writer of an activity's attempt, if Temporal says that it is running. The name
	// is of the activity's workflow or of the activity itself, and has the run that scheduled it.
	// The error for an attempt that is over is a [*streambed.StaleAttemptError] or a [*streambed.AbortedError].
	OpenAttempt(ctx context.Context, name streambed.Name, attempt Attempt) (AttemptWriter, error)
}

// An Attempt is the attempt of an activity that a request says it comes from.
type Attempt struct {
	Activity string
	Number   int32
	// Time is when Temporal scheduled or started the attempt, in Unix milliseconds. Ids and numbers can be used again.
	Time int64
	// Keep, if set, is the cursor up to which the earlier attempts' records stand.
	Keep streambed.Cursor
}

// An AttemptWriter appends for one [Attempt].
type AttemptWriter interface {
	// Encoder returns nil if there is no codec.
	Encoder() Encoder
	// Append writes entries that have been encoded, of which the first has this sequence, and returns the
	// cursor after the last. With no entries it only says whether the attempt has been fenced.
	Append(ctx context.Context, sequence int64, entries []streambed.Entry) (streambed.Cursor, error)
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
