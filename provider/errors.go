package provider

import (
	"errors"
	"fmt"

	"go.temporal.io/sdk/temporal"

	"github.com/streambed/streambed"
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
	// ErrUnsubscribed refuses a receive from a [Channel] that is closed and has nothing queued.
	ErrUnsubscribed = errors.New("streambed: channel is unsubscribed")
)

// The types of the [temporal.ApplicationError] that workflow code gets for an offset out of range.
const (
	// TruncatedOffset is below the base. It wraps a [*streambed.TruncatedError], and its detail is the base.
	TruncatedOffset = "TruncatedOffset"
	// TruncateOutOfRange is past the end. It wraps a [*streambed.BeyondEndError], and its detail is the end.
	TruncateOutOfRange = "TruncateOutOfRange"
)

// workflowError gives a truncated offset a type that survives being returned from the workflow.
func workflowError(err error) error {
	if truncated, ok := errors.AsType[*streambed.TruncatedError](err); ok {
		return temporal.NewNonRetryableApplicationError(fmt.Sprintf("the stream's base is %d", truncated.Base), TruncatedOffset, err, truncated.Base)
	}
	return err
}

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
