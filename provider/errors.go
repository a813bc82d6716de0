package provider

import (
	"errors"
	"fmt"
)

// Errors to match with [errors.Is]. Those that fail a Workflow Task or an
// activity reach History as text, so each also has a name in its message.
var (
	// ErrNoProvider says that the code runs on a worker or replayer without the plugin.
	ErrNoProvider = errors.New("streambed: no provider (ErrNoProvider)")
	// ErrNotOnClient says that the plugin is not on the client that dialled the connection.
	ErrNotOnClient = errors.New("streambed: the client lacks the plugin (ErrNotOnClient)")
	// ErrWrongStore says that the workflow's stream is kept in a store other than this provider's.
	ErrWrongStore = errors.New("streambed: wrong store (ErrWrongStore)")
	// ErrReplayMismatch says that the store no longer has the records that a History read.
	ErrReplayMismatch = errors.New("streambed: the store does not match History (ErrReplayMismatch)")
	// ErrNotDrained says that a task's publishes could not be collected, so the task was failed.
	ErrNotDrained = errors.New("streambed: the task's publishes were not collected (ErrNotDrained)")

	// ErrReadOnly refuses a publish or a read in a query, a validator or a side effect.
	ErrReadOnly = errors.New("streambed: not allowed in a query, an update validator or a side effect")
	// ErrFinished refuses a record on a topic that its writer has finished.
	ErrFinished = errors.New("streambed: topic is finished")
	// ErrReaderClosed refuses the use of a closed [Reader].
	ErrReaderClosed = errors.New("streambed: reader is closed")
)

// A DecodeError says that one record does not decode as the topic's type. The
// record comes with it, less its value, and the read can go on.
type DecodeError struct {
	Topic  string
	Offset int64
	Cause  error
}

func (e *DecodeError) Error() string {
	return fmt.Sprintf("streambed: the record at offset %d of topic %q does not decode: %v", e.Offset, e.Topic, e.Cause)
}

func (e *DecodeError) Unwrap() error { return e.Cause }
