// Package core is the part of a store that does not depend on where the bytes are.
//
// Package index has the rules. A [Backend] runs a rule on a stream and makes the
// result durable. [Methods] joins the two into the methods of [protocol.Store], so
// that a new method is written here, once. A [Watermark] is what a stream's readers
// share, and a [Compactor] is the background pass.
package core

import (
	"context"
	"errors"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// An Operation changes a stream, or refuses to. It may be run again, on a newer state.
type Operation func(*index.Stream, *index.Tx) error

// A ReadFunc looks at a stream as readers may see it. It may be run again if it fails, and keeps no pointer into the snapshot.
type ReadFunc func(index.View, *index.Snapshot) error

// A Backend keeps the keys of package index. It calls no function after the method that was given it has returned.
type Backend interface {
	// Write runs op alone on the stream, and returns once its result, or what its refusal rests on, is durable.
	Write(ctx context.Context, id streambed.StreamID, op Operation) error
	// Read runs f on a snapshot that has all that was acknowledged before.
	Read(ctx context.Context, id streambed.StreamID, f ReadFunc) error
	// Watch runs f as Read does, then asks next whether to go on: at once, with
	// again, or else after the stream's next change. Next may block for any time.
	Watch(ctx context.Context, id streambed.StreamID, f ReadFunc, next func() (goOn, again bool)) error
	// List runs f on the keys that belong to no one stream, and returns once all that it saw is durable. It may run f again.
	List(ctx context.Context, f func(index.View) error) error
	// Survey runs f, which may take long, on a stream's keys as they come. It may run f again.
	Survey(ctx context.Context, id streambed.StreamID, f func(index.View) error) error

	// Create makes, adopts or finds a stream, as [Resolve] says. The options have passed their Validate.
	Create(ctx context.Context, name streambed.Name, options streambed.CreateOptions) (streambed.StreamID, error)
	// Lookup returns the id of the stream with this name.
	Lookup(ctx context.Context, name streambed.Name) (streambed.StreamID, error)
	// DeleteIf asks due with no write between the answer and the deletion. A stream too damaged to ask is deleted.
	DeleteIf(ctx context.Context, id streambed.StreamID, due func(*index.Head) bool) error
	// Set durably writes a key that belongs to no stream.
	Set(ctx context.Context, key, value []byte) error
	// Scrub removes all that has been deleted from the store's files, and reports whether it can.
	Scrub(ctx context.Context) (bool, error)

	// Room returns a [*streambed.NoSpaceError] if there is none for entries.
	Room(now time.Time, entries []streambed.Entry) error
}

// Methods is all of [protocol.Store] but ID and Close. A store embeds it.
type Methods struct {
	backend    liveBackend
	lookaheads *lookaheads
}

// NewMethods returns the methods of a store on backend.
func NewMethods(backend Backend) Methods { return Methods{liveBackend{backend}, newLookaheads()} }

// decide returns the result of a rule once it is durable.
func decide[T any](ctx context.Context, m Methods, id streambed.StreamID, rule func(*index.Stream, *index.Tx) (T, error)) (result T, _ error) {
	err := m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) (err error) {
		result, err = rule(st, tx)
		return err
	})
	return durable(result, err)
}

// ask returns the answer to a question about a snapshot.
func ask[T any](ctx context.Context, m Methods, id streambed.StreamID, question func(index.View, *index.Snapshot) (T, error)) (answer T, _ error) {
	err := m.backend.Read(ctx, id, func(v index.View, snapshot *index.Snapshot) (err error) {
		answer, err = question(v, snapshot)
		return err
	})
	return durable(answer, err)
}

// List is [Backend.List] with a result.
func List[T any](ctx context.Context, backend Backend, list func(index.View) (T, error)) (listed T, _ error) {
	err := backend.List(ctx, func(v index.View) (err error) {
		listed, err = list(v)
		return err
	})
	return durable(listed, err)
}

// durable keeps a result from the caller unless the write behind it is known to be on disk.
func durable[T any](result T, err error) (T, error) {
	if err != nil {
		var zero T
		return zero, err
	}
	return result, nil
}

// IsCorrupt reports whether err is a [*streambed.CorruptError].
func IsCorrupt(err error) bool {
	_, corrupt := errors.AsType[*streambed.CorruptError](err)
	return corrupt
}
