package provider

import (
	"fmt"

	"github.com/streambed/streambed/provider/internal/fault"
	"github.com/streambed/streambed/provider/internal/runstate"
)

// Errors to match with [errors.Is]. Those that fail a Workflow Task or an
// activity reach History as text, so each also has a name in its message.
var (
	// ErrNoProvider says that the code runs on a worker or replayer without the plugin.
	ErrNoProvider = fault.ErrNoProvider
	// ErrNotOnClient says that the plugin is not on the client that dialled the connection.
	ErrNotOnClient = fault.ErrNotOnClient
	// ErrWrongStore says that the workflow's stream is kept in a store other than this provider's.
	ErrWrongStore = fault.ErrWrongStore
	// ErrReplayMismatch says that the store no longer has the records that a History read.
	ErrReplayMismatch = fault.ErrReplayMismatch
	// ErrNotDrained says that a task's publishes could not be collected, so the task was failed.
	ErrNotDrained = fault.ErrNotDrained

	// ErrReadOnly refuses a publish or a read in a query, a validator or a side effect.
	ErrReadOnly = fault.ErrReadOnly
	// ErrFinished refuses a record on a topic that its writer has finished.
	ErrFinished = fault.ErrFinished
	// ErrReaderClosed refuses the use of a closed [Reader].
	ErrReaderClosed = fault.ErrReaderClosed
	// ErrUnsubscribed refuses a receive from a [Channel] that is closed and has nothing queued.
	ErrUnsubscribed = fault.ErrUnsubscribed
)

// The types of the [go.temporal.io/sdk/temporal.ApplicationError] that workflow code gets for an offset out of range.
const (
	// TruncatedOffset is below the base. It wraps a [*streambed.TruncatedError], and its detail is the base.
	TruncatedOffset = runstate.TruncatedOffset
	// TruncateOutOfRange is past the end. It wraps a [*streambed.BeyondEndError], and its detail is the end.
	TruncateOutOfRange = runstate.TruncateOutOfRange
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

// A SupersededError says that values which [Reader.Values] gave have been taken back, as when their activity was retried.
type SupersededError struct {
	// Producer's values from the offset From on no longer stand.
	Producer string
	From     int64
}

func (e *SupersededError) Error() string {
	return fmt.Sprintf("streambed: the values of producer %q from offset %d on were taken back by a retry or a reset; drop them and go on, or read Records to see which they are", e.Producer, e.From)
}
