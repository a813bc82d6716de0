// Package fault holds the errors that the provider's packages share. Package provider exports and documents them.
package fault

import "errors"

// Those that can fail a task reach History as text, so each has its name in its message.
var (
	ErrNoProvider     = errors.New("streambed: no provider (ErrNoProvider)")
	ErrNotOnClient    = errors.New("streambed: the client lacks the plugin (ErrNotOnClient)")
	ErrWrongStore     = errors.New("streambed: wrong store (ErrWrongStore)")
	ErrReplayMismatch = errors.New("streambed: the store does not match History (ErrReplayMismatch)")
	ErrNotDrained     = errors.New("streambed: the task's publishes were not collected (ErrNotDrained)")

	ErrReadOnly     = errors.New("streambed: not allowed in a query, an update validator or a side effect")
	ErrFinished     = errors.New("streambed: topic is finished")
	ErrReaderClosed = errors.New("streambed: reader is closed")
	ErrUnsubscribed = errors.New("streambed: channel is unsubscribed")
)
