package protocol

import (
	"errors"
	"fmt"

	"github.com/streambed/streambed"
)

// A Store is a whole store. A type that wraps one embeds this interface.
type Store interface {
	streambed.Store
	TaskStore
	OwnerStore
	WorkStore
	ChannelStore
}

// Of returns store as a whole Store, or an error matching [streambed.ErrInvalid] if it is not one.
func Of(store streambed.Store) (Store, error) {
	if store == nil {
		return nil, fmt.Errorf("%w: the store is nil", streambed.ErrInvalid)
	}
	whole, ok := store.(Store)
	if !ok {
		return nil, fmt.Errorf("%w: %T is not a whole store; a type that wraps a store must embed protocol.Store, not streambed.Store", streambed.ErrInvalid, store)
	}
	return whole, nil
}

// Errors to match with [errors.Is].
var (
	// ErrNoStage says that a task is neither staged nor promoted.
	ErrNoStage = errors.New("streambed: task is not staged")
	// ErrEarlierStage refuses a call that must come after an unsettled stage, and an append ahead of an [Effects.Import].
	ErrEarlierStage = errors.New("streambed: an earlier stage is unsettled")
	// ErrMoved refuses a change to a stream whose generation has changed since it was described.
	ErrMoved = errors.New("streambed: stream has moved on")
	// ErrNotWatching says that a run has neither a watch nor a listening.
	ErrNotWatching = errors.New("streambed: run is not watching the stream")
)
